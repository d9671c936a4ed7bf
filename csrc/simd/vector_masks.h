// For instruction sets without mask registers, where a mask is a vector of all-ones and zeros.
#pragma once

#include "simd/vector.h"

typedef lane_bits mask;

FORMULA mask less(lane a, lane b) { return (mask)(a < b); }
FORMULA mask less_equal(lane a, lane b) { return (mask)(a <= b); }
FORMULA mask equal(lane a, lane b) { return (mask)(a == b); }
FORMULA mask both(mask a, mask b) { return a & b; }
FORMULA mask either(mask a, mask b) { return a | b; }
FORMULA mask negated(mask a) { return ~a; }

// Unlike a blend instruction, this folds into one step when a side is 0.
FORMULA lane where(mask m, lane yes, lane no) {
    return from_bits((m & as_bits(yes)) | (~m & as_bits(no)));
}

FORMULA lane times_power_of_two(lane x, lane n) {
    return x * from_bits(as_bits(n + K(ROUNDING_SHIFT + BIAS)) << FRACTION_BITS);
}

FORMULA real sum_lanes(lane x) {
    UNROLL
    for (int width = LANES / 2; width > 0; width /= 2) {
        UNROLL
        for (int i = 0; i < width; i++)
            x[i] += x[i + width];
    }
    return x[0];
}
