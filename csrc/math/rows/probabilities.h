// The row ops on probabilities p, or on their logarithms.
#pragma once

#include "math/rows/softmax.h"

// The gradient for the logits, sum(t) p - t, from a saved softmax or log-softmax.

FORMULA void finish_from_softmax(row_result *row, row_stats stats, row_target target) {
    row->factors.scale = target.upstream * (stats.sum[TARGET_SUM] + target.hard);
    row->at_label = row->factors.scale * (stats.picked - K(1));
}

FORMULA lane emit_from_softmax(row_factors row, row_class c) {
    return softmax_gradient(row, c.x, c);
}

FORMULA void finish_from_log_softmax(row_result *row, row_stats stats, row_target target) {
    finish_from_softmax(row, stats, target);
    row->at_label = row->factors.scale * exp_minus_one(stats.picked);
}

FORMULA lane emit_from_log_softmax(row_factors row, row_class c) {
    return softmax_gradient(row, exponential(c.x), c);
}

// The softmax's Jacobian is diag(p) - p p', so an upstream gradient t gives p (t - sum(t p)).

FORMULA class_terms measure_softmax_grad(row_class c) { return class_terms_of(c.t * c.x, K(0)); }

FORMULA void finish_softmax_grad(row_result *row, row_stats stats, row_target target) {
    (void)target;
    row->factors.shift = stats.sum[0];
}

FORMULA lane emit_softmax_grad(row_factors row, row_class c) { return c.x * (c.t - row.shift); }

// The loss -sum(t log p) of p itself, whose gradient is -t / p.

FORMULA class_terms measure_log_loss(row_class c) {
    return class_terms_of(weigh(c.t, K(0) - logarithm(c.x)), K(0));
}

FORMULA lane log_loss_slope(lane p, lane t) { return K(0) - weigh_inverse(t, p); }

FORMULA void finish_log_loss(row_result *row, row_stats stats, row_target target) {
    row->loss = stats.sum[0] - weigh(target.hard, logarithm(stats.picked));
    row->factors.scale = mul_add(target.hard, K(0), target.upstream); // NaN for a bad label
    row->at_label = target.upstream * log_loss_slope(stats.picked, target.hard);
}

FORMULA lane emit_log_loss_grad(row_factors row, row_class c) {
    return row.scale * log_loss_slope(c.x, c.t);
}

FORMULA lane emit_copy(row_factors row, row_class c) {
    (void)row;
    return c.x;
}

// The loss -t x at the label, where x is log p. Its gradient is -t there, and 0 elsewhere.

FORMULA void finish_nll(row_result *row, row_stats stats, row_target target) {
    row->loss = K(0) - weigh(target.hard, stats.picked);
    row->factors.shift = where(is_nan(row->loss), K(NAN), K(0));
    row->at_label = row->factors.shift - target.hard * target.upstream;
}

FORMULA lane emit_nll(row_factors row, row_class c) {
    (void)c;
    return row.shift;
}

// The check of a target of probabilities.

FORMULA class_terms measure_probability(row_class c) {
    return class_terms_of(where(less(c.x, K(0)), K(NAN), c.x), K(0));
}

FORMULA void finish_probability_check(row_result *row, row_stats stats, row_target target) {
    (void)target;
    row->loss = where(less_equal(stats.sum[0], K(LARGEST_TARGET_SUM)), K(1), K(NAN));
}
