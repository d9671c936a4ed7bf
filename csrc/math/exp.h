// The exponential. Errors are the worst measured in float32 on AVX-512, AVX2 and SSE2.
#pragma once

#include "math/coefficients.h"
#include "math/constants.h"
#include "simd/lanes.h"

// log(2) in two parts (Cody-Waite). The first is short, so its product with an exponent is exact.
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1, 0x1.62e42fefa38p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20, 0x1.ef35793c7673p-45)

// n = round(x / log(2)), with and without the EXPONENT_SHIFT whose addition rounds it.
FORMULA lane shifted_power(lane x) { return mul_add(x, K(LOG2_E), K(EXPONENT_SHIFT)); }
FORMULA lane nearest_power(lane x) { return shifted_power(x) - K(EXPONENT_SHIFT); }

FORMULA lane minus_ln2_times(lane x, lane n) {
    return mul_add(n, K(-LN2_LOW), mul_add(n, K(-LN2_HIGH), x));
}

// The same for an n of any size. Unfused, a product with LN2_HIGH is exact only for a small
// one.
FORMULA lane minus_ln2_times_any(lane x, lane n) {
#if !MUL_ADD_IS_FUSED
    if (UNLIKELY(any_lane(both(less(K(500), magnitude(n)), less(K(-INFINITY), n))))) {
        for (int i = 0; i < LANES; i++)
            x[i] = LIBM(fma)(n[i], (real)-LN2_HIGH, x[i]);
        return mul_add(n, K(-LN2_LOW), x);
    }
#endif
    return minus_ln2_times(x, n);
}

// Splits x into n log(2) + r, with n whole and |r| <= log(2) / 2. Returns r.
FORMULA lane reduce_by_ln2(lane x, lane *n) {
    *n = nearest_power(x);
    return minus_ln2_times(x, *n);
}

// Beyond these e^x is subnormal or overflows, and n still fits an exponent field.
#define EXP_LOWEST BY_PRECISION(-88, -709)
#define EXP_HIGHEST BY_PRECISION(89, 710)

FORMULA lane exp_reduced(lane r) { // e^r, for |r| <= log(2) / 2
    const real c[] = {1, 1, EXP_COEFFICIENTS};
    return polynomial(r, c, COUNT_OF(c));
}

// If x is itself rounded, that error outweighs the error of a one-part log(2).
FORMULA lane exp_remainder(lane x, bool is_rounded, lane n) {
    return is_rounded && MUL_ADD_IS_FUSED ? mul_add(n, K(-LN2), x) : minus_ln2_times(x, n);
}

// The m for which e^x = m 2^floor(n). With a table of 2^(n - floor(n)), n is a multiple of 1/16,
// and half as many terms are enough for what is left of x.
FORMULA lane exp_mantissa(lane x, bool is_rounded, lane *n) {
#ifdef HAS_LOOK_UP
    lane shifted = mul_add(x, K(LOG2_E), K(ROUNDING_SHIFT / 16));
    *n = shifted - K(ROUNDING_SHIFT / 16);
#else
    *n = nearest_power(x);
#endif
    lane r = exp_remainder(x, is_rounded, *n);
#ifdef HAS_LOOK_UP
    static const real table[16] = {EXP_TABLE};
    const real c[] = {1, EXP_STEP_COEFFICIENTS};
    lane power = look_up(table, as_bits(shifted));
    return mul_add(power * r, polynomial(r, c, COUNT_OF(c)), power);
#else
    return exp_reduced(r);
#endif
}

// The next three are for an x whose n fits an exponent field.

FORMULA lane exp_by_horner(lane x, bool is_rounded) {
    lane n;
    lane m = exp_mantissa(x, is_rounded, &n);
    return times_shifted_power(m, n, shifted_power(x));
}

// As many operations in a shorter chain, which a CPU without the table would otherwise wait for.
FORMULA lane exp_by_pairs(lane x, bool is_rounded) {
#if defined(HAS_LOOK_UP) || defined(ISA_scalar)
    return exp_by_horner(x, is_rounded);
#else
    const real c[] = {EXP_COEFFICIENTS};
    lane n = nearest_power(x);
    lane r = exp_remainder(x, is_rounded, n);
    lane power = times_shifted_power(K(1), n, shifted_power(x));
    lane excess = mul_add(r * r, polynomial_by_pairs(r, c, COUNT_OF(c)), r);
    // Unfused, the product with a small power would be flushed before the sum.
    return MUL_ADD_IS_FUSED ? mul_add(power, excess, power) : power * (K(1) + excess);
#endif
}

// Pairs take more registers, which beside other work costs float32 more than it gains.
FORMULA lane exp_in_range(lane x, bool is_rounded) {
    return BY_PRECISION(exp_by_horner, exp_by_pairs)(x, is_rounded);
}

// e^x for x <= 0. Exactly 1 at 0, and 0 where the result would be subnormal.
// Error: 1.2 ULP at -16.93644.
FORMULA lane accurate_exp_nonpositive(lane x) {
    return exp_in_range(at_least(x, K(EXP_LOWEST)), false);
}

#if defined(HAS_APPROXIMATIONS) && !defined(EXP_BY_POLYNOMIAL)

// A GPU has an instruction for 2^t. The #else branch explains what these two functions give.
FORMULA lane exp_of_rounded(lane x) { return ex2_approx(x * K(LOG2_E)); }

// e^x = 2^t (1 + r), where the tiny r = x - t log(2) is what rounding t has lost. Within 3 ULP.
FORMULA lane exp_nonpositive(lane x) {
    x = at_least(x, K(EXP_LOWEST));
    lane t = x * K(LOG2_E);
    lane r = mul_add(t, K((real)LN2 - LN2), mul_add(t, K(-LN2), x));
    return mul_add(ex2_approx(t), r, ex2_approx(t));
}

#else

FORMULA lane exp_nonpositive(lane x) { return accurate_exp_nonpositive(x); }

// The same, for an x that is itself rounded, in a loop that does little else.
FORMULA lane exp_of_rounded(lane x) { return exp_by_pairs(at_least(x, K(EXP_LOWEST)), true); }

#endif

// e^x for any x. At n = BIAS + 1, where 2^n alone would overflow, it is 2^(n - 1) (2 m).
FORMULA lane exponential(lane x) { // error: 1.2 ULP at -16.93644
    lane n;
    lane m = exp_mantissa(clip(x, K(EXP_LOWEST), K(EXP_HIGHEST)), false, &n);
    return times_power_of_two(add_where(greater_equal(n, K(BIAS + 1)), m, m), at_most(n, K(BIAS)));
}

// factor e^x as a product of two parts. Neither overflows or underflows on its own, even after a
// further factor between the compute type's epsilon and its inverse.
typedef struct {
    lane factor, exp;
} exp_parts;

// Beyond this |x|, e^x times any number but 0 overflows or underflows.
#define EXP_WIDEST BY_PRECISION(200, 1460)

FORMULA exp_parts times_exponential(lane factor, lane x) {
    if (MAY_GIVE_NAN) { // for an |x| from 64 on (float64: 512), where the first product overflows
        exp_parts near = {mul_add(x * K(BY_PRECISION(0x1p122, 0x1p1015)), K(0), factor),
                          exp_by_horner(x, false)}; // for the same bits as below
        return near;
    }
    lane n;
    lane m = exp_mantissa(clip(x, K(-EXP_WIDEST), K(EXP_WIDEST)), false, &n);
    mask far = greater(magnitude(n), K(BIAS - FRACTION_BITS - 3));
    if (UNLIKELY(any_lane(far))) { // the factor takes two thirds of 2^n
        lane third = nearest_whole(n * K(1.0 / 3));
        lane power = times_power_of_two(K(1), third);
        factor = where(far, factor * power * power, factor);
        n = where(far, mul_add(third, K(-2), n), n);
    }
    exp_parts parts = {factor, times_power_of_two(m, n)};
    return parts;
}

// e^x - 1 = 2^n (e^r - 1) + (2^n - 1), for x from EXP_LOWEST to 40, and e^x beside it. Error: 1.7
// ULP at 0.39567584.
FORMULA lane exp_minus_one_and_exp(lane x, lane *exp) {
    const real c[] = {EXP_COEFFICIENTS};
    lane n;
    lane r = reduce_by_ln2(x, &n);
    lane power = times_shifted_power(K(1), n, shifted_power(x));
    lane reduced = mul_add(r * r, polynomial(r, c, COUNT_OF(c)), r);
    *exp = mul_add(power, reduced, power);
    return mul_add(power, reduced, power - K(1));
}

FORMULA lane exp_minus_one_moderate(lane x) {
    lane unused;
    return exp_minus_one_and_exp(x, &unused);
}

FORMULA lane exp_minus_one(lane x) {
    lane moderate = exp_minus_one_moderate(at_least(x, K(-40)));
    mask large = greater(x, K(40));
    return UNLIKELY(any_lane(large)) ? where(large, exponential(x), moderate) : moderate;
}
