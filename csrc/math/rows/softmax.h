// The row ops on logits. With p = e^(x - max) / (1 + exp_sum), the loss -sum(t log p) is
// sum(t) log1p(exp_sum) + sum(t (max - x)), in which no term is negative. Its gradient is
// sum(t) p - t.
#pragma once

#include "math/log.h"
#include "math/rows/steps.h"

FORMULA class_terms measure_logit(row_class c) {
    return class_terms_of(c.t, times_gap(c.t, c.x, c.max));
}

// One +inf takes all the probability. Two, or nothing but -inf, have no limit.
FORMULA lane exp_sum_or_nan(row_stats stats) {
    mask has_limit = either(less(magnitude(stats.max), K(INFINITY)),
                            both(greater(stats.max, K(0)), equal(stats.exp_sum, K(0))));
    return where(has_limit, stats.exp_sum, K(NAN));
}

FORMULA void finish_log_softmax(row_result *row, row_stats stats, row_target target) {
    row->scale = log_one_plus(exp_sum_or_nan(stats));
    row->loss = mul_add(stats.target_sum + target.hard, row->scale,
                        stats.weighted_gap + times_gap(target.hard, stats.picked, stats.max));
}

FORMULA lane log_probability(row_result row, lane gap) { return gap - row.scale; }

FORMULA lane emit_log_softmax(row_result row, row_class c) {
    return log_probability(row, below_max(c.x, row.max));
}

// The probability of the largest logit, by which every e^(x - max) is scaled.
FORMULA lane top_probability(lane exp_sum) { return K(1) / (K(1) + exp_sum); }

FORMULA void finish_softmax(row_result *row, row_stats stats, row_target target) {
    finish_log_softmax(row, stats, target);
    row->scale = top_probability(exp_sum_or_nan(stats));
}

FORMULA lane emit_softmax(row_result row, row_class c) { return row.scale * c.x; }

// (p - 1) (1 + exp_sum) for the label, whose e^(x - max) is e. For a confident row e is exactly 1,
// so the other classes' digits survive.
FORMULA lane label_shortfall(lane e, lane exp_sum) { return (e - K(1)) - exp_sum; }

FORMULA lane exp_at_label(row_stats stats) {
    return exp_nonpositive(at_most(below_max(stats.picked, stats.max), K(0)));
}

// The same, with the bits of the exponential that measuring has taken.
FORMULA lane saved_exp_at_label(row_stats stats) {
    return exp_of_rounded(below_max(stats.picked, stats.max));
}

FORMULA void finish_cross_entropy(row_result *row, row_stats stats, row_target target) {
    finish_softmax(row, stats, target);
    if (!target.emits)
        return;
    lane inverse = row->scale;
    lane e = exp_at_label(stats);
    lane smoothed = weigh(e * inverse, stats.target_sum) - target.smoothed;
    row->scale = target.upstream * ((stats.target_sum + target.hard) * inverse);
    row->at_label = target.upstream *
                    mul_add(target.hard, label_shortfall(e, stats.exp_sum) * inverse, smoothed);
}

// finish_cross_entropy in two parts, where the label is the whole target. The loss needs finite
// statistics.
FORMULA lane one_label_loss(row_stats stats, lane hard) {
    return mul_add(hard, log1p_finite(stats.exp_sum), hard * (stats.max - stats.picked));
}

// e is the label's e^(x - max), and exp_sum is from exp_sum_or_nan.
FORMULA row_result finish_one_label(row_stats stats, lane e, row_target target) {
    lane share = target.hard / (K(1) + stats.exp_sum);
    row_result row = {K(0), stats.max, K(0), target.upstream, K(0), target.counts};
    row.has_gradient = target.has_gradient;
    row.scale = where(row.has_gradient, target.upstream * share, K(0));
    row.at_label = where(row.has_gradient,
                         target.upstream * (share * label_shortfall(e, stats.exp_sum)), K(0));
    return row;
}

// x is p, or a multiple of it that `scale` makes up for.
FORMULA lane emit_gradient(row_result row, row_class c) {
    return c.dense ? mul_add(row.scale, c.x, -row.upstream * c.t) : row.scale * c.x;
}

// The z-loss adds z logsumexp^2, whose gradient is 2 z logsumexp p. So to the gradient, it is more
// of sum(t).
FORMULA void finish_regularized(row_result *row, row_stats stats, row_target target) {
    row_result plain = *row;
    finish_log_softmax(&plain, stats, target);
    lane logsumexp = stats.max + plain.scale;
    lane weighted = weigh(splat(target.options->z_loss), logsumexp);
    stats.target_sum = mul_add(weighted, K(2), stats.target_sum);
    finish_cross_entropy(row, stats, target);
    row->loss = plain.loss + weigh(weighted, logsumexp);
}

// The scale may be infinite, beside classes without any probability.
FORMULA lane emit_regularized(row_result row, row_class c) {
    lane term = weigh(c.x, row.scale);
    return c.dense ? mul_add(-row.upstream, c.t, term) : term;
}

// The diagonal of the Hessian is sum(t) p (1 - p).
FORMULA lane emit_hessian(row_result row, row_class c) {
    return (row.scale * c.x) * (K(0) - label_shortfall(c.x, row.exp_sum));
}

FORMULA void finish_hessian(row_result *row, row_stats stats, row_target target) {
    row->exp_sum = exp_sum_or_nan(stats);
    lane sum = K(1) + row->exp_sum; // squaring its inverse would double one more rounding
    row->scale = target.upstream * ((stats.target_sum + target.hard) / (sum * sum));
    row_class label = {exp_at_label(stats)};
    row->at_label = emit_hessian(*row, label);
}
