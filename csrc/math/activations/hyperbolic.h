// The hyperbolic functions, their inverses and their gradients. g and d are upstream gradients of
// the first order, v of the second, and p and q of the third.
#pragma once

#include "math/exp.h"
#include "math/log.h"
#include "math/product.h"
#include "math/results.h"

// With |x| = n log(2) + r, the addition theorems give sinh |x| (sign -1) and cosh x (sign 1) from
// those of r, with no division and no cancellation near 0. They are halved until the end, as 2^n
// overflows before they do.
FORMULA lane sinh_or_cosh(lane x, lane sign) {
    const real s[] = {SINH_COEFFICIENTS};
    const real c[] = {COSH_COEFFICIENTS};
    lane n;
    lane r = reduce_by_ln2(at_most(magnitude(x), K(BY_PRECISION(89.6, 710.7))), &n);
    lane square = r * r;
    lane sinh_r = mul_add(r * square, polynomial(square, s, COUNT_OF(s)), r);
    lane cosh_r_minus_one = square * polynomial(square, c, COUNT_OF(c));
    lane rising = times_power_of_two(K(1), n - K(2));
    lane falling = times_power_of_two(sign, at_least(K(-2) - n, K(-100)));
    lane same = rising + falling;
    return K(2) * (same + mul_add(rising - falling, sinh_r, same * cosh_r_minus_one));
}

FORMULA lane sinh_forward(lane x) { return flip_sign(sinh_or_cosh(x, K(-1)), x); }
FORMULA lane cosh_forward(lane x) { return sinh_or_cosh(x, K(1)); }
FORMULA lane sinh_grad(lane x, lane g) { return g * cosh_forward(x); }
FORMULA lane cosh_grad(lane x, lane g) { return g * sinh_forward(x); }

// t / (t + 2), with t = e^2|x| - 1
FORMULA lane tanh_forward(lane x) {
    lane t = exp_minus_one_moderate(K(2) * at_most(magnitude(x), K(20)));
    return flip_sign(quotient(t, t + K(2)), x);
}

FORMULA lane tanh_grad(lane y, lane g) { return g * one_minus_square(y); }

FORMULA results tanh_double_grad(lane y, lane d, lane v) {
    return two_results(K(-2) * product_of_three(y, d, v), tanh_grad(y, v));
}

FORMULA results tanh_triple_grad(lane y, lane d, lane v, lane p, lane q) {
    return three_results(K(-2) * (product_of_three(y, v, q) + product_of_three(d, v, p)),
                         K(-2) * product_of_three(y, v, p),
                         mul_add(K(-2), product_of_three(y, d, p), tanh_grad(y, q)));
}

// min(a, 1) - tanh(a), for a >= 0. Neither x - tanh(x) nor tanh(x) cancels when taken from it.
FORMULA lane tanh_shortfall(lane a) {
    const real c[] = {TANH_COEFFICIENTS};
    lane square = a * a;
    lane e = exp_nonpositive(K(-2) * a);
    return where(less(a, K(1)), a * square * polynomial(square, c, COUNT_OF(c)),
                 quotient(e, mul_add(e, K(0.5), K(0.5))));
}

FORMULA lane tanh_shrink_forward(lane x) {
    lane a = magnitude(x);
    return flip_sign(at_least(a - K(1), K(0)) + tanh_shortfall(a), x);
}

FORMULA lane tanh_shrink_grad(lane x, lane g) {
    lane a = magnitude(x);
    lane tanh_a = at_most(a, K(1)) - tanh_shortfall(a);
    return g * (tanh_a * tanh_a);
}

// log(1 + t), unless `a` is so large that the square in t may have overflowed: then log(2a).
FORMULA lane log1p_or_log_twice(lane t, lane a) {
    mask huge = greater(a, K(0x1p60));
    return add_where(huge, log_one_plus(where(huge, a, t)), K(LN2));
}

// log(1 + a + d), with d = sqrt(1 + a^2) - 1. A Newton step restores what that subtraction cancels.
FORMULA lane asinh_forward(lane x) {
    lane a = magnitude(x);
    lane sum = mul_add(a, a, K(1));
    lane inverse = inverse_square_root(sum);
    lane d = mul_add(sum, inverse, K(-1));
    d = mul_add(mul_add(-d, d + K(2), a * a), K(0.5) * inverse, d);
    return flip_sign(log1p_or_log_twice(a + d, a), x);
}

FORMULA lane acosh_forward(lane x) {
    lane t = where(less(x, K(1)), K(NAN), x - K(1));
    return log1p_or_log_twice(t + square_root(mul_add(t, t, t + t)), x);
}

FORMULA lane atanh_forward(lane x) {
    lane a = magnitude(x);
    return flip_sign(K(0.5) * log_one_plus((a + a) / (K(1) - a)), x);
}

// 1 / sqrt(x^2 + 1) or 1 / sqrt(x^2 - 1), given that sum. Where it has overflowed, 1 is nothing.
FORMULA lane inverse_root_of(lane sum, lane x) {
    mask huge = equal(sum, K(INFINITY));
    lane inverse = inverse_square_root(sum);
    return UNLIKELY(any_lane(huge)) ? where(huge, K(1) / magnitude(x), inverse) : inverse;
}

FORMULA lane asinh_grad(lane x, lane g) { return g * inverse_root_of(mul_add(x, x, K(1)), x); }

FORMULA lane acosh_grad(lane x, lane g) {
    return g * inverse_root_of((magnitude(x) - K(1)) * (magnitude(x) + K(1)), x);
}

FORMULA lane atanh_grad(lane x, lane g) { return g / one_minus_square(x); }
