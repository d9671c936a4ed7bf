// Logarithms.
#pragma once

#include "math/coefficients.h"
#include "simd/lanes.h"

#define LN2 0.6931471805599453

// log(1 + t) = 2 atanh(s) with s = t / (2 + t), for t from -1/2 to 1. As 2s = t - st, the leading
// term is t itself, and the division's rounding only reaches the correction.
FORMULA lane log1p_small(lane t) {
    const real c[] = {LOG1P_COEFFICIENTS};
    lane s = quotient(t, K(2) + t);
    lane square = s * s;
    return mul_add(s, mul_add(square, polynomial(square, c, COUNT_OF(c)), -t), t);
}

#ifdef ISA_scalar

FORMULA lane logarithm(lane x) { return LIBM(log)(x); }
FORMULA lane log1p_nonnegative(lane t) { return LIBM(log1p)(t); }

#else

// Splits a positive normal x into 2^k m, with m from 2/3 to 4/3. Returns m.
FORMULA lane split_exponent(lane x, lane *k) {
    lane_bits lowest = as_bits(K(2.0 / 3));
    lane_bits raised = as_bits(x) + (as_bits(K(1)) - lowest);
    lane shifted = from_bits((raised >> FRACTION_BITS) + as_bits(K(ROUNDING_SHIFT)));
    *k = shifted - K(ROUNDING_SHIFT + BIAS);
    return from_bits((raised & (((real_bits)1 << FRACTION_BITS) - 1)) + lowest);
}

// log(x) = k log(2) + log(m)
FORMULA lane logarithm(lane x) {
    mask subnormal = less(x, K(BY_PRECISION(FLT_MIN, DBL_MIN)));
    lane k;
    lane m = split_exponent(where(subnormal, x * K(0x1p60), x), &k);
    lane finite = mul_add(add_where(subnormal, k, K(-60)), K(LN2), log1p_small(m - K(1)));
    lane at_edge = where(equal(x, K(0)), K(-INFINITY), where(less(x, K(0)), K(NAN), x));
    return where(both(greater(x, K(0)), less(x, K(INFINITY))), finite, at_edge);
}

// As above for 1 + t, but m - 1 is formed from t itself. For t from 0 to 2^100, or NaN.
FORMULA lane log1p_nonnegative(lane t) {
    lane k;
    (void)split_exponent(K(1) + t, &k);
    lane down = times_power_of_two(K(1), -k);
    return mul_add(k, K(LN2), log1p_small(mul_add(t, down, down - K(1))));
}

#endif
