// The row ops on logits and a target. With p = e / (1 + rest), the loss -sum(t log p) is
// sum(t) log1p(rest) + sum(t (max - x)), in which no term is negative.
// Its gradient is sum(t) p - t.
#pragma once

#include "math/log.h"
#include "math/rows/formulas.h"

enum { TARGET_SUM, WEIGHTED_GAP }; // sum(t), and half of sum(t (max - x))

FORMULA class_terms measure_target(row_class c) { return class_terms_of(c.t, K(0)); }

FORMULA class_terms measure_logit(row_class c) {
    return class_terms_of(c.t, weigh(c.t, c.half_gap[0]));
}

// Each gap grows by the difference of the two maxima.
FORMULA class_terms rebase_logits(row_stats part, const lane max[], const row_options *options) {
    (void)options;
    lane growth = weigh(part.sum[TARGET_SUM], half_gap(part.n[0].max, max[0]));
    return class_terms_of(part.sum[TARGET_SUM], part.sum[WEIGHTED_GAP] + growth);
}

FORMULA lane softmax_loss(row_stats stats, lane hard) {
    lane gap = stats.sum[WEIGHTED_GAP] + weigh(hard, half_gap(stats.picked, stats.n[0].max));
    return mul_add(stats.sum[TARGET_SUM] + hard, log1p_finite(rest_or_nan(stats.n[0])), K(2) * gap);
}

// Returns rest_or_nan. A label alone has a shorter formula, which is finite only if the maximum is.
FORMULA lane finish_loss(row_result *row, row_stats stats, row_target target) {
    normalizer n = stats.n[0];
    if (target.dense) {
        row->loss = softmax_loss(stats, target.hard);
        return rest_or_nan(n);
    }
    row->loss = mul_add(target.hard, log1p_finite(n.rest), target.hard * (n.max - stats.picked));
    if (target.assumes_finite || !UNLIKELY(any_lane(negated(is_finite(row->loss)))))
        return n.rest;
    row->loss = where(is_finite(row->loss), row->loss, softmax_loss(stats, target.hard));
    return rest_or_nan(n);
}

FORMULA lane finish_any_loss(row_result *row, row_stats stats, row_target target) {
    return target.has_loss         ? finish_loss(row, stats, target)
           : target.assumes_finite ? stats.n[0].rest
                                   : rest_or_nan(stats.n[0]);
}

FORMULA void finish_softmax(row_result *row, row_stats stats, row_target target) {
    row->factors.scale = top_probability(finish_any_loss(row, stats, target));
}

FORMULA lane emit_softmax(row_factors row, row_class c) { return row.scale * c.e[0]; }

FORMULA void finish_log_softmax(row_result *row, row_stats stats, row_target target) {
    lane rest = finish_any_loss(row, stats, target);
    if (target.emits)
        row->factors.shift = log1p_finite(rest);
}

FORMULA lane emit_log_softmax(row_factors row, row_class c) { return c.gap[0] - row.shift; }

// (p - 1) (1 + rest) for a class whose exponential is e. For a confident row's label e is exactly
// 1, so the other classes' digits survive.
FORMULA lane shortfall(lane e, lane rest) { return (e - K(1)) - rest; }

// `target_sum` is that over the classes, without the label's hard part.
FORMULA void finish_gradient(row_result *row, lane rest, lane target_sum, row_target target) {
    lane inverse = top_probability(rest);
    lane smoothed = weigh(target.label_e * inverse, target_sum) - target.smoothed;
    row->factors.scale = target.upstream * ((target_sum + target.hard) * inverse);
    row->at_label =
        target.upstream * mul_add(target.hard, shortfall(target.label_e, rest) * inverse, smoothed);
}

FORMULA void finish_cross_entropy(row_result *row, row_stats stats, row_target target) {
    lane rest = finish_any_loss(row, stats, target);
    if (target.emits && target.dense) {
        finish_gradient(row, rest, stats.sum[TARGET_SUM], target);
    } else if (target.emits) {
        lane share = target.hard / (K(1) + rest);
        row->factors.scale = target.upstream * share;
        row->at_label = target.upstream * (share * shortfall(target.label_e, rest));
    }
}

// `p` is a probability, or a multiple of one that `scale` makes up for.
FORMULA lane softmax_gradient(row_factors row, lane p, row_class c) {
    return c.dense ? mul_add(row.scale, p, -row.target_scale * c.t) : row.scale * p;
}

FORMULA lane emit_cross_entropy(row_factors row, row_class c) {
    return softmax_gradient(row, c.e[0], c);
}

// The z-loss adds z logsumexp^2, whose gradient is 2 z logsumexp p. So to the gradient, it is more
// of sum(t).
FORMULA void finish_regularized(row_result *row, row_stats stats, row_target target) {
    lane rest = rest_or_nan(stats.n[0]);
    lane logsumexp = stats.n[0].max + log1p_finite(rest);
    lane weighted = weigh(splat(target.options->z_loss), logsumexp);
    row->loss = softmax_loss(stats, target.hard) + weigh(weighted, logsumexp);
    if (target.emits)
        finish_gradient(row, rest, mul_add(weighted, K(2), stats.sum[TARGET_SUM]), target);
}

// The scale may be infinite, beside classes without any probability.
FORMULA lane emit_regularized(row_factors row, row_class c) {
    lane term = weigh(c.e[0], row.scale);
    return c.dense ? mul_add(-row.target_scale, c.t, term) : term;
}

// The diagonal of the Hessian is sum(t) p (1 - p). `shift` holds the rest.
FORMULA lane curvature(row_factors row, lane e) {
    return (row.scale * e) * (K(0) - shortfall(e, row.shift));
}

FORMULA void finish_hessian(row_result *row, row_stats stats, row_target target) {
    row->factors.shift = rest_or_nan(stats.n[0]);
    lane sum = K(1) + row->factors.shift; // squaring its inverse would double one more rounding
    row->factors.scale = target.upstream * ((stats.sum[TARGET_SUM] + target.hard) / (sum * sum));
    row->at_label = curvature(row->factors, target.label_e);
}

FORMULA lane emit_hessian(row_factors row, row_class c) { return curvature(row, c.e[0]); }
