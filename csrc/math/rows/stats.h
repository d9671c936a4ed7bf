// The statistics of a set of classes, how they are measured, and how two sets merge. Each lane
// belongs to one row. t is a class's part in the row's target. The fields are named for a softmax:
// the other ops keep their own sums in them, and say which at the top of their files.
#pragma once

#include "core/row_job.h"
#include "math/exp.h"
#include "math/running_sum.h"
#include "math/weigh.h"

typedef struct {
    lane target_sum;   // the sum of t
    lane weighted_gap; // the sum of t (max - x)
    lane max;
    // The sum of e^(x - max) without the 1 of the maximum itself, which would swallow the other
    // classes of a confident row. So logsumexp = max + log1p(exp_sum).
    lane exp_sum;
    lane picked; // x at the label, or 0 if that is not in the set
} row_stats;

FORMULA row_stats no_stats(void) {
    row_stats none = {K(0), K(0), K(-INFINITY), K(0), K(0)};
    return none;
}

// x - max, and 0 also where both are infinite.
FORMULA lane below_max(lane x, lane max) { return where(differs(x, max), x - max, K(0)); }

// (max - x) / 2, as the difference itself may overflow.
FORMULA lane finite_half_gap(lane x, lane max) { return mul_add(x, K(-0.5), K(0.5) * max); }
FORMULA lane half_gap(lane x, lane max) {
    return where(differs(x, max), finite_half_gap(x, max), K(0));
}

FORMULA lane times_gap(lane t, lane x, lane max) { return K(2) * weigh(t, half_gap(x, max)); }

// The set with the lesser maximum gets its 1 back, and is scaled by `factor`, which is the
// exponential of that maximum. Ties go by value, so that the order of a and b does not matter.
FORMULA lane merge_exp_sums(row_stats a, row_stats b, lane factor) {
    mask a_leads =
        either(greater(a.max, b.max), both(equal(a.max, b.max), greater(a.exp_sum, b.exp_sum)));
    return mul_add(K(1) + where(a_leads, b.exp_sum, a.exp_sum), factor,
                   where(a_leads, a.exp_sum, b.exp_sum));
}

// Each gap of the set with the lesser maximum grows by the difference of the two.
FORMULA row_stats merge_stats(row_stats a, row_stats b) {
    row_stats all;
    all.max = at_least(a.max, b.max);
    all.exp_sum = merge_exp_sums(a, b, exp_nonpositive(below_max(at_most(a.max, b.max), all.max)));
    all.target_sum = a.target_sum + b.target_sum;
    all.weighted_gap = (a.weighted_gap + times_gap(a.target_sum, a.max, all.max)) +
                       (b.weighted_gap + times_gap(b.target_sum, b.max, all.max));
    all.picked = a.picked + b.picked;
    return all;
}

// The term to sum for `value`, such that all values but the largest get summed. That one is held in
// `largest` until a larger one comes. NaN is passed on to the sum.
FORMULA lane all_but_largest(lane value, lane *largest) {
    lane lesser = at_most(value, *largest);
    *largest = at_least(*largest, value);
    return lesser;
}

#ifdef ISA_scalar

// Measuring in one pass, where reading is what costs. Terms are taken against a `base` that follows
// the maximum only in large steps, since each move rounds the whole sum.
typedef struct {
    lane max, base;
    lane_sum terms;
} online_stats;

FORMULA online_stats no_online_stats(void) {
    online_stats none = {K(-INFINITY), -REAL_MAX, no_sum()};
    return none;
}

FORMULA lane sum_exponentials(const lane x[], int count, lane base) {
    lane sums[2] = {}; // two chains round half as often
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i % 2] =
            i < 2 ? exp_of_rounded(x[i] - base) : sums[i % 2] + exp_of_rounded(x[i] - base);
    return count > 1 ? sums[0] + sums[1] : sums[0];
}

// The same as adding them to no_online_stats(), in fewer instructions.
FORMULA online_stats start_online(lane x[], int count) {
    online_stats running = {x[0], 0, no_sum()};
    UNROLL
    for (int i = 1; i < count; i++)
        x[i] = all_but_largest(x[i], &running.max);
    running.base = at_least(at_most(running.max, REAL_MAX), -REAL_MAX);
    running.terms.sum = sum_exponentials(x + 1, count - 1, running.base);
    return running;
}

FORMULA void add_online(online_stats *running, lane x[], int count) {
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = all_but_largest(x[i], &running->max);
    if (running->max > running->base + K(3)) {
        lane base = at_most(running->max, REAL_MAX);
        running->terms.sum *= exp_nonpositive(running->base - base);
        running->terms.excess *= exp_nonpositive(running->base - base);
        running->base = base;
    }
    add_finite(&running->terms, sum_exponentials(x, count, running->base));
}

// The sum of e^(x - max) over all but the largest x, for any `max` that is at least that. The
// factor's error reaches the whole sum, so it takes the accurate exponential.
FORMULA lane online_exp_sum(online_stats running, lane max) {
    return running.base < max ? running.terms.sum * exponential(running.base - max)
                              : running.terms.sum;
}

#endif
