// The exponential. A GPU takes CUDA's, which is built on a hardware instruction.
#pragma once

#include "math/coefficients.h"
#include "simd/lanes.h"

#define LOG2_E 1.4426950408889634
// log(2) in two parts. The first is short, so that its product with an exponent is exact.
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1, 0x1.62e42fefa38p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45)

#ifdef ISA_scalar

FORMULA lane exp_nonpositive(lane x) { return LIBM(exp)(x); }

#else

// Splits x into n log(2) + r, with n whole and |r| <= log(2) / 2. Returns r.
FORMULA lane reduce_by_ln2(lane x, lane *n) {
    *n = mul_add(x, K(LOG2_E), K(ROUNDING_SHIFT)) - K(ROUNDING_SHIFT);
    return mul_add(*n, K(-LN2_LOW), mul_add(*n, K(-LN2_HIGH), x));
}

// e^x = 2^n e^r, for x <= 0. Exactly 1 at 0, and 0 where the result would be subnormal.
FORMULA lane exp_nonpositive(lane x) {
    const real c[] = {1, 1, EXP_COEFFICIENTS};
    lane n;
    lane r = reduce_by_ln2(at_least(x, K(BY_PRECISION(-88, -709))), &n);
    return times_power_of_two(polynomial(r, c, COUNT_OF(c)), n);
}

#endif
