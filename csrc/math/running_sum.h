// Kahan summation in each lane. Callers amortise it by first adding a few terms plainly.
#pragma once

#include "simd/lanes.h"

typedef struct {
    lane sum, excess; // the compensation: the true sum is sum - excess
} lane_sum;

FORMULA lane_sum no_sum(void) {
    lane_sum none = {K(0), K(0)};
    return none;
}

FORMULA void add_finite(lane_sum *running, lane term) {
    lane corrected = term - running->excess;
    lane sum = running->sum + corrected;
    running->excess = (sum - running->sum) - corrected;
    running->sum = sum;
}

// Of finite sums. Knuth's two-sum finds the rounding error, whichever of them is larger.
FORMULA lane_sum merge_finite(lane_sum a, lane_sum b) {
    lane sum = a.sum + b.sum;
    lane of_b = sum - a.sum;
    lane_sum merged = {sum, (((sum - of_b) - a.sum) + (of_b - b.sum)) + (a.excess + b.excess)};
    return merged;
}

// Also for infinite terms, which would leave NaN as the compensation.
FORMULA void add_any(lane_sum *running, lane term) {
    add_finite(running, term);
    running->excess = where(less(magnitude(running->excess), K(INFINITY)), running->excess, K(0));
}
