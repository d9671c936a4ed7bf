#pragma once

#include "math/exp.h"
#include "math/log.h"
#include "math/product.h"

// x^p for 0 < x <= 1 and a finite p >= 0. With x = 2^k m it is 2^(p k) e^(p log m). The
// whole part of the exponent is taken from p k before that is rounded, so a tiny x loses no digits.
// An underflow gives REAL_MIN, so that a product with infinity is infinite.
FORMULA lane power_of_fraction(lane x, lane p) {
    lane k;
    lane rest = p * log1p_small(split_exponent(x, &k) - K(1));
    lane n = nearest_whole(mul_add(rest, K(LOG2_E), p * k));
    lane r = mul_add((p * k - n) + product_error(p, k), K(LN2), rest);
    return where(less(n, K(1 - BIAS)), K(REAL_MIN), times_power_of_two(exp_reduced(r), n));
}
