// The statistics of a set of classes, and the terms that they are added up from. Each lane belongs
// to one row.
#pragma once

#include "core/row_job.h"
#include "math/exp.h"
#include "math/running_sum.h"
#include "math/weigh.h"

// A softmax is e^(x - max) / (1 + rest). `rest` leaves out the 1 of the maximum itself, which would
// swallow the other classes of a confident row. So logsumexp = max + log1p(rest).
typedef struct {
    lane max, rest;
} normalizer;

enum { STUDENT, TEACHER }; // the softmaxes of x and of t

typedef struct {
    normalizer n[MOST_SOFTMAXES];
    lane picked;         // x at the label, or 0 if that is not in the set
    lane sum[MOST_SUMS]; // the op's own
} row_stats;

FORMULA row_stats no_stats(void) {
    row_stats none = {{{K(-INFINITY), K(0)}, {K(-INFINITY), K(0)}}};
    return none;
}

FORMULA mask is_finite(lane x) { return less(magnitude(x), K(INFINITY)); }

// One +inf takes all the probability. Two, or nothing but -inf, have no limit.
FORMULA lane rest_or_nan(normalizer n) {
    mask has_limit = either(is_finite(n.max), both(greater(n.max, K(0)), equal(n.rest, K(0))));
    // A NaN of the usual sign. If it were a constant, nvcc would compile a second division for it.
    return where(has_limit, n.rest, magnitude(n.max - n.max));
}

// The probability of the largest logit, by which every exponential is scaled.
FORMULA lane top_probability(lane rest) { return K(1) / (K(1) + rest); }

// x - max, and 0 also where both are infinite.
FORMULA lane below_max(lane x, lane max) { return where(differs(x, max), x - max, K(0)); }

// (max - x) / 2, as the difference itself may overflow.
FORMULA lane finite_half_gap(lane x, lane max) { return mul_add(x, K(-0.5), K(0.5) * max); }
FORMULA lane half_gap(lane x, lane max) {
    return where(differs(x, max), finite_half_gap(x, max), K(0));
}

// The term to sum for `value`, such that all values but the largest get summed. That one is held in
// `largest` until a larger one comes. NaN is passed on to the sum.
FORMULA lane all_but_largest(lane value, lane *largest) {
    lane lesser = at_most(value, *largest);
    *largest = at_least(*largest, value);
    return lesser;
}

// Some of a row's exponentials: the largest, and the sum of the others.
typedef struct {
    lane largest, rest;
} exp_terms;

FORMULA exp_terms add_exp_terms(exp_terms a, exp_terms b) {
    lane lesser = all_but_largest(b.largest, &a.largest);
    a.rest = (a.rest + b.rest) + lesser;
    return a;
}

// What a set of classes adds to its row's statistics, once the row's maxima are known.
typedef struct {
    exp_terms e[MOST_SOFTMAXES];
    lane picked;
    lane sum[MOST_SUMS];
} row_terms;

FORMULA row_terms add_terms(row_terms a, row_terms b) {
    UNROLL
    for (int side = 0; side < MOST_SOFTMAXES; side++)
        a.e[side] = add_exp_terms(a.e[side], b.e[side]);
    a.picked += b.picked;
    UNROLL
    for (int i = 0; i < MOST_SUMS; i++)
        a.sum[i] += b.sum[i];
    return a;
}

// The largest of all the exponentials is the 1 that a normalizer leaves out.
FORMULA row_stats stats_of(const lane max[], row_terms all) {
    row_stats stats;
    UNROLL
    for (int side = 0; side < MOST_SOFTMAXES; side++) {
        stats.n[side].max = max[side];
        stats.n[side].rest = all.e[side].rest;
    }
    stats.picked = all.picked;
    UNROLL
    for (int i = 0; i < MOST_SUMS; i++)
        stats.sum[i] = all.sum[i];
    return stats;
}
