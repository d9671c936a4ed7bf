// Logarithms.
#pragma once

#include "math/coefficients.h"
#include "math/constants.h"
#include "simd/lanes.h"

// log(1 + t) = 2 atanh(s) with s = t / (2 + t), for t from -1/2 to 1. As 2s = t - st, the leading
// term is t itself, and the division's rounding only reaches the correction. The worst float32
// error measured on AVX2 and SSE2 is 1.3 ULP, at 0.6482154.
FORMULA lane log1p_small(lane t) {
    const real c[] = {LOG1P_COEFFICIENTS};
    lane s = rough_quotient(t, K(2) + t);
    lane square = s * s;
    return mul_add(s, mul_add(square, polynomial(square, c, COUNT_OF(c)), -t), t);
}

// log1p(a) + log1p(b) = log1p(a + b + ab). For a, b >= 0, where nothing cancels.
FORMULA lane merge_log1p(lane a, lane b) { return a + mul_add(a, b, b); }

// log_b(2^k m) = k log_b(2) + log_b(e) log1p(m - 1). Exact for powers of two in base 2.
FORMULA lane scaled_logarithm(lane x, lane log_e, lane log_two) {
    lane k;
    lane m = split_exponent(x, &k);
    return mul_add(k, log_two, log_e * log1p_small(m - K(1)));
}

FORMULA lane logarithm(lane x) { return scaled_logarithm(x, K(1), K(LN2)); }

// log(2^k m) for a rounded product, given that product less 1 too, which keeps the digits near 1.
FORMULA lane log_of_parts(lane k, lane m, lane x_minus_one) {
    return mul_add(k, K(LN2), log1p_small(where(equal(k, K(0)), x_minus_one, m - K(1))));
}

FORMULA lane log_of_rounded(lane x, lane x_minus_one) {
    lane k;
    lane m = split_exponent(x, &k);
    return log_of_parts(k, m, x_minus_one);
}

// The same without a branch, for an x that is positive and normal.
FORMULA lane log_of_rounded_normal(lane x, lane x_minus_one) {
    lane k;
    lane m = split_normal(x, &k);
    return log_of_parts(k, m, x_minus_one);
}

// k log(2) + log1p(m - 1) for 1 + t = 2^k m. As 1 + t rounds, m - 1 is 2^-k t + (2^-k - 1).
FORMULA lane offset_mantissa(lane t, lane k) {
    lane scale = times_power_of_two(K(1), -k);
    return mul_add(t, scale, scale - K(1));
}

FORMULA lane log_one_plus(lane t) {
    lane k;
    lane m = split_exponent(K(1) + t, &k);
    lane m_minus_one = where(less(magnitude(k), K(64)), offset_mantissa(t, k), m - K(1));
    return mul_add(k, K(LN2), log1p_small(m_minus_one));
}

// The same without a branch, for t from 0 to 2^63, or NaN.
FORMULA lane log1p_finite(lane t) {
    lane k;
    split_normal(K(1) + t, &k);
    return mul_add(k, K(LN2), log1p_small(offset_mantissa(t, k)));
}
