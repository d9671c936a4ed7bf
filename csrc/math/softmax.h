// The softmax engine's formulas. Each lane belongs to one row; how rows and classes are spread
// over lanes and threads is up to the back end. t is a class's part in the row's target.
#pragma once

#include "core/softmax_job.h"
#include "math/exp.h"
#include "math/log.h"
#include "math/weigh.h"

// The statistics of some of a row's classes.
typedef struct {
    lane max;
    // The sum of e^(x - max) without the 1 of the maximum itself, which would swallow the rest of a
    // confident row.
    lane rest;
    lane mass; // the sum of t
    lane cost; // the sum of t (max - x)
} row_stats;

FORMULA row_stats no_stats(void) {
    row_stats none = {K(-INFINITY), K(0), K(0), K(0)};
    return none;
}

// x - max, and 0 also where both are infinite.
FORMULA lane below_max(lane x, lane max) { return where(differs(x, max), x - max, K(0)); }

// t (max - x), in halves because the difference alone may overflow.
FORMULA lane weighted_gap(lane t, lane x, lane max) {
    return K(2) * weigh(t, where(differs(x, max), mul_add(x, K(-0.5), K(0.5) * max), K(0)));
}

// The statistics of two sets of classes together. The order does not matter.
FORMULA row_stats merge_stats(row_stats a, row_stats b) {
    lane max = at_least(a.max, b.max);
    lane drop = below_max(at_most(a.max, b.max), max);
    mask a_leads =
        either(greater(a.max, b.max), both(equal(a.max, b.max), greater(a.rest, b.rest)));
    lane trailing = K(1) + where(a_leads, b.rest, a.rest);
    row_stats all;
    all.max = max;
    all.rest = mul_add(trailing, exp_nonpositive(drop), where(a_leads, a.rest, b.rest));
    all.mass = a.mass + b.mass;
    all.cost =
        (a.cost + weighted_gap(a.mass, a.max, max)) + (b.cost + weighted_gap(b.mass, b.max, max));
    return all;
}

// Measuring

typedef struct {
    lane keep, spread; // 1 - smoothing, and smoothing / classes
} smoothing;

FORMULA lane target_part(lane target, lane weight, smoothing smooth) {
    return weigh(mul_add(target, smooth.keep, smooth.spread), weight);
}

// What one class adds to `mass` and to `cost`.

FORMULA lane mass_term(row_input input, lane x, lane t) {
    if (input == CHECK_ROWS)
        return where(less(x, K(0)), K(NAN), x);
    return input == THROUGH_SOFTMAX ? t * x : t;
}

FORMULA lane cost_term(row_input input, lane x, lane t, lane max) {
    if (input == FROM_LOGITS)
        return weighted_gap(t, x, max);
    return input == FROM_PROBABILITIES ? weigh(t, K(0) - logarithm(x)) : K(0);
}

// A negative entry has made the sum NaN.
FORMULA mask is_distribution(lane mass) { return less_equal(mass, K(LARGEST_TARGET_SUM)); }

// Finishing

typedef struct {
    lane picked;   // x at the label; 1 without a label
    lane weight;   // of the label's class; 0 without a label, and NaN for a bad one
    lane upstream; // already divided for a mean
    mask kept;
} row_label;

// A row's loss, and what emitting it takes.
typedef struct {
    lane loss;
    lane max;
    lane scale; // of the class's probability, or what to subtract from its x or t
    lane upstream;
    lane at_label; // the gradient at the label, which the general formula would cancel
    mask kept;
} row_result;

// -t / p, where a target of 0 removes the pole.
FORMULA lane probability_slope(lane p, lane t) {
    return where(both(equal(t, K(0)), equal(p, K(0))), K(0), K(0) - t / p);
}

FORMULA void finish_logits(row_result *row, row_output output, row_stats stats, row_label label,
                           lane hard, smoothing smooth) {
    // One +inf takes all the probability. Two, or nothing but -inf, have no limit.
    mask has_limit = either(less(magnitude(stats.max), K(INFINITY)),
                            both(greater(stats.max, K(0)), equal(stats.rest, K(0))));
    lane rest = where(has_limit, stats.rest, K(NAN));
    lane log_total = log_one_plus(rest);
    lane inverse = K(1) / (K(1) + rest);
    row->loss = mul_add(stats.mass + hard, log_total,
                        stats.cost + weighted_gap(hard, label.picked, stats.max));
    row->scale = output == EMIT_LOG_SOFTMAX ? log_total : inverse;
    if (output != EMIT_GRADIENT)
        return;
    lane e = exp_nonpositive(at_most(below_max(label.picked, stats.max), K(0)));
    lane smoothed = mul_add(stats.mass, e * inverse, -weigh(smooth.spread, label.weight));
    row->scale = label.upstream * ((stats.mass + hard) * inverse);
    row->at_label = label.upstream * mul_add(-hard, ((K(1) - e) + rest) * inverse, smoothed);
}

FORMULA row_result finish_row(row_input input, row_output output, row_stats stats, row_label label,
                              smoothing smooth) {
    lane hard = weigh(smooth.keep, label.weight);
    row_result row = {K(0),           stats.max, label.upstream * (stats.mass + hard),
                      label.upstream, K(0),      label.kept};
    switch (input) {
    case FROM_LOGITS: finish_logits(&row, output, stats, label, hard, smooth); break;
    case FROM_SOFTMAX: row.at_label = row.scale * (label.picked - K(1)); break;
    case FROM_LOG_SOFTMAX: row.at_label = row.scale * exp_minus_one(label.picked); break;
    case FROM_PROBABILITIES:
        row.loss = stats.cost - weigh(hard, logarithm(label.picked));
        row.upstream = mul_add(hard, K(0), label.upstream); // NaN all along a bad label's row
        row.at_label = label.upstream * probability_slope(label.picked, hard);
        break;
    default: row.scale = stats.mass; break;
    }
    row.loss = where(label.kept, row.loss, K(0));
    row.at_label = where(label.kept, row.at_label, K(0));
    return row;
}

// Emitting

// The gradient or the softmax, given the class's probability or a multiple of it.
FORMULA lane emit_from_probability(row_output output, bool dense, row_result row, lane p, lane t) {
    if (output == EMIT_SOFTMAX)
        return row.scale * p;
    return where(row.kept, dense ? mul_add(row.scale, p, -row.upstream * t) : row.scale * p, K(0));
}

FORMULA lane emit_class(row_input input, row_output output, bool dense, row_result row, lane x,
                        lane t) {
    if (output == EMIT_COPY)
        return x;
    if (output == EMIT_LOG_SOFTMAX)
        return below_max(x, row.max) - row.scale;
    if (input == THROUGH_SOFTMAX)
        return x * (t - row.scale);
    if (input == FROM_PROBABILITIES)
        return where(row.kept, row.upstream * probability_slope(x, t), K(0));
    lane p = input == FROM_LOGITS        ? exp_of_rounded(below_max(x, row.max))
             : input == FROM_LOG_SOFTMAX ? exponential(x)
                                         : x;
    return emit_from_probability(output, dense, row, p, t);
}
