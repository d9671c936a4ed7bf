// Logarithms. A GPU takes CUDA's.
#pragma once

#include "math/coefficients.h"
#include "math/constants.h"
#include "simd/lanes.h"

// log(1 + t) = 2 atanh(s) with s = t / (2 + t), for t from -1/2 to 1. As 2s = t - st, the leading
// term is t itself, and the division's rounding only reaches the correction.
FORMULA lane log1p_small(lane t) {
    const real c[] = {LOG1P_COEFFICIENTS};
    lane s = quotient(t, K(2) + t);
    lane square = s * s;
    return mul_add(s, mul_add(square, polynomial(square, c, COUNT_OF(c)), -t), t);
}

// The logarithm in the base where e and 2 have those logarithms. Exact for powers of two in base 2.
FORMULA lane scaled_logarithm(lane x, lane of_e, lane of_two) {
    lane k;
    lane m = split_exponent(x, &k);
    return mul_add(k, of_two, of_e * log1p_small(m - K(1)));
}

#ifdef ISA_scalar

FORMULA lane logarithm(lane x) { return LIBM(log)(x); }
FORMULA lane log_one_plus(lane t) { return LIBM(log1p)(t); }

#else

FORMULA lane logarithm(lane x) { return scaled_logarithm(x, K(1), K(LN2)); }

// As above for 1 + t, but m - 1 is formed from t itself wherever rounding 1 + t could matter.
FORMULA lane log_one_plus(lane t) {
    lane k;
    lane m = split_exponent(K(1) + t, &k);
    lane down = times_power_of_two(K(1), -k);
    lane rest = where(less(magnitude(k), K(64)), mul_add(t, down, down - K(1)), m - K(1));
    return mul_add(k, K(LN2), log1p_small(rest));
}

#endif
