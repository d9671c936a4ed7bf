// A softmax's normalizer in one pass, where reading is what costs.
#pragma once

#include "math/rows/stats.h"

// Terms are taken against a `base` that follows the maximum only in large steps, since each move
// rounds the whole sum.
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
FORMULA lane online_rest(online_stats running, lane max) {
    return running.base < max ? running.terms.sum * exponential(running.base - max)
                              : running.terms.sum;
}
