// The hyperbolic functions, their inverses and gradients. Upstream gradients are g and d (first
// order), v (second), and p and q (third). Errors are the worst in float32, from `make accuracy`.
#pragma once

#include "math/exp.h"
#include "math/log.h"
#include "math/product.h"
#include "math/results.h"

FORMULA lane sinh_reduced(lane r) { // for |r| <= log(2) / 2
    const real c[] = {SINH_COEFFICIENTS};
    return mul_add(r * (r * r), polynomial(r * r, c, COUNT_OF(c)), r);
}

// sinh |x| (sign -1) or cosh x (sign 1). With |x| = n log(2) + r, and s for the sign,
//   e^|x| + s e^-|x| = (2^n + s 2^-n) cosh r + (2^n - s 2^-n) sinh r,
// which neither divides nor cancels near 0. The powers are quartered, as 2^n overflows before the
// result does. Error: sinh 2.0 ULP at 0.3835898, cosh 2.0 ULP at -8.025327.
FORMULA lane sinh_or_cosh(lane x, lane sign) {
    const real c[] = {COSH_COEFFICIENTS};
    lane n;
    lane r = reduce_by_ln2(at_most(magnitude(x), K(BY_PRECISION(89.6, 710.7))), &n);
    lane square = r * r;
    lane sinh_r = sinh_reduced(r);
    lane cosh_r_minus_one = square * polynomial(square, c, COUNT_OF(c));
    lane power = times_power_of_two(K(1), n - K(2));
    lane inverse_power = times_power_of_two(sign, at_least(K(-2) - n, K(-100)));
    lane even_part = power + inverse_power;
    return K(2) *
           (even_part + mul_add(power - inverse_power, sinh_r, even_part * cosh_r_minus_one));
}

FORMULA lane sinh_forward(lane x) { return flip_sign(sinh_or_cosh(x, K(-1)), x); }
FORMULA lane cosh_forward(lane x) { return sinh_or_cosh(x, K(1)); }
FORMULA lane sinh_grad(lane x, lane g) { return g * cosh_forward(x); }
FORMULA lane cosh_grad(lane x, lane g) { return g * sinh_forward(x); }

FORMULA lane expm1_for_tanh(lane x) {
    return exp_minus_one_moderate(K(2) * at_most(magnitude(x), K(20)));
}

// tanh |x| = t / (t + 2), with t = expm1(2|x|) so as not to cancel. Error: 2.4 ULP at 0.12547414.
FORMULA lane tanh_forward(lane x) {
    lane t = expm1_for_tanh(x);
    return flip_sign(quotient(t, t + K(2)), x);
}

FORMULA lane tanh_grad(lane y, lane g) { return g * one_minus_square(y); } // tanh' = 1 - y^2

// The derivatives of v d (1 - y^2) by y and d.
FORMULA results tanh_double_grad(lane y, lane d, lane v) {
    return two_results(K(-2) * product_of_three(y, d, v), tanh_grad(y, v));
}

// The derivatives of p (-2 y d v) + q v (1 - y^2) by y, d and v.
FORMULA results tanh_triple_grad(lane y, lane d, lane v, lane p, lane q) {
    return three_results(K(-2) * (product_of_three(y, v, q) + product_of_three(d, v, p)),
                         K(-2) * product_of_three(y, v, p),
                         mul_add(K(-2), product_of_three(y, d, p), tanh_grad(y, q)));
}

// a - tanh(a) = a^3 P(a^2) / Q(a^2), whose terms are all positive. From TANH_SATURATES on, tanh is
// 1 and the rest of a just adds. Error: 4.8 ULP at 4.914104.
FORMULA lane tanh_shrink_forward(lane x) {
    const real p[] = {TANH_SHRINK_NUMERATOR};
    const real q[] = {TANH_SHRINK_DENOMINATOR};
    lane a = at_most(magnitude(x), K(TANH_SATURATES));
    lane square = a * a;
    lane ratio =
        quotient(square * polynomial(square, p, COUNT_OF(p)), polynomial(square, q, COUNT_OF(q)));
    return flip_sign(mul_add(a, ratio, magnitude(x) - a), x);
}

// (x - tanh x)' = tanh^2 x = t^2 / (t^2 + 4t + 4), with tanh's t. Error: 4.8 ULP at -0.031191472.
FORMULA lane tanh_shrink_grad(lane x, lane g) {
    lane t = expm1_for_tanh(x);
    return g * quotient(t * t, mul_add(t, t, mul_add(t, K(4), K(4))));
}

// log(1 + t), or its asymptote log(2a) where a^2, which t is computed from, may have overflowed.
FORMULA lane log1p_or_log_twice(lane t, lane a) {
    mask huge = greater(a, K(0x1p60));
    return add_where(huge, log_one_plus(where(huge, a, t)), K(LN2));
}

// asinh(a) = log1p(a + d), with d = sqrt(1 + a^2) - 1. A Newton step on d (d + 2) = a^2 restores
// what that subtraction cancels. Error: 1.8 ULP at -0.24848925.
FORMULA lane asinh_forward(lane x) {
    lane a = magnitude(x);
    lane sum = mul_add(a, a, K(1));
    lane inverse = inverse_square_root(sum);
    lane d = mul_add(sum, inverse, K(-1));
    d = mul_add(mul_add(-d, d + K(2), a * a), K(0.5) * inverse, d);
    return flip_sign(log1p_or_log_twice(a + d, a), x);
}

// acosh(1 + t) = log1p(t + sqrt(t^2 + 2t)), which is accurate near 1. Error: 2.0 ULP at 1.029344.
FORMULA lane acosh_forward(lane x) {
    lane t = where(less(x, K(1)), K(NAN), x - K(1));
    return log1p_or_log_twice(t + square_root(mul_add(t, t, t + t)), x);
}

// atanh(a) = log((1 + a) / (1 - a)) / 2 = log1p(2a / (1 - a)) / 2. Error: 2.1 ULP at -0.11543539.
FORMULA lane atanh_forward(lane x) {
    lane a = magnitude(x);
    return flip_sign(K(0.5) * log_one_plus((a + a) / (K(1) - a)), x);
}

// asinh' = 1 / sqrt(x^2 + 1) or acosh' = 1 / sqrt(x^2 - 1), given the sum; 1 / |x| on overflow.
FORMULA lane inverse_root_of(lane sum, lane x) {
    mask huge = equal(sum, K(INFINITY));
    lane inverse = inverse_square_root(sum);
    return UNLIKELY(any_lane(huge)) ? where(huge, K(1) / magnitude(x), inverse) : inverse;
}

FORMULA lane asinh_grad(lane x, lane g) { return g * inverse_root_of(mul_add(x, x, K(1)), x); }

FORMULA lane acosh_grad(lane x, lane g) {
    return g * inverse_root_of((magnitude(x) - K(1)) * (magnitude(x) + K(1)), x);
}

FORMULA lane atanh_grad(lane x, lane g) { return g / one_minus_square(x); } // 1 / (1 - x^2)
