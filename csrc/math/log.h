// Logarithms.
#pragma once

#include "math/coefficients.h"
#include "simd/lanes.h"

// log(1 + t) = 2 atanh(s) with s = t / (2 + t), for t from -1/2 to 1. As 2s = t - st, the leading
// term is t itself, and the division's rounding only reaches the correction.
FORMULA lane log1p_small(lane t) {
    const real c[] = {LOG1P_COEFFICIENTS};
    lane s = quotient(t, K(2) + t);
    lane square = s * s;
    return mul_add(s, mul_add(square, polynomial(square, c, COUNT_OF(c)), -t), t);
}
