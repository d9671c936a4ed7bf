// The trigonometric functions, their inverses and their gradients. g is the upstream gradient.
#pragma once

#include "math/coefficients.h"
#include "math/constants.h"
#include "simd/lanes.h"

// x = n pi/2 + r, with |r| <= pi/4.
typedef struct {
    lane sin_r, cos_r;
    lane_bits n; // in its lowest bits
} quadrant;

// For x from 0 to REDUCES_UP_TO. pi/2 is taken off in parts, so that r keeps its precision however
// close x is to a multiple.
FORMULA quadrant find_quadrant(lane x) {
    const real parts[] = {HALF_PI_PARTS};
    const real s[] = {SIN_COEFFICIENTS};
    const real c[] = {1, COS_COEFFICIENTS};
    lane shifted = mul_add(x, K(1 / HALF_PI), K(ROUNDING_SHIFT));
    lane n = shifted - K(ROUNDING_SHIFT);
    lane r = x;
    lane lost = K(0); // to rounding, which adds up where there are many parts
    UNROLL
    for (int i = 0; i < COUNT_OF(parts); i++) {
        lane before = r;
        r = mul_add(n, splat(-parts[i]), r);
        lost += mul_add(n, splat(-parts[i]), before - r);
    }
    r = MUL_ADD_IS_FUSED ? r : r + lost;
    lane square = r * r;
    quadrant found = {mul_add(r * square, polynomial(square, s, COUNT_OF(s)), r),
                      polynomial(square, c, COUNT_OF(c)), as_bits(shifted)};
    return found;
}

// sin(x + quarter_turns pi/2), negated where `sign` has its sign bit set.
FORMULA lane turned_sine(quadrant x, int quarter_turns, lane sign) {
    lane_bits n = x.n + (real_bits)quarter_turns;
    return flip_sign(where(is_odd(n), x.cos_r, x.sin_r),
                     from_bits(n << (REAL_BITS - 2) ^ as_bits(sign)));
}

// glibc's double functions lose up to 18 bits at a huge x beside a multiple of pi/2.
#ifdef __CUDACC__
#define FULL_RANGE(name) LIBM(name)
#else
#define FULL_RANGE(name) BY_PRECISION(name##f, name##l)
#endif

#define DEFINE_FALLBACK(name)                                  \
    FORMULA real full_range_##name(real x) {                   \
        return x - x == 0 ? (real)FULL_RANGE(name)(x) : x - x; \
    }                                                          \
    RARE_FORMULA lane library_##name(lane x) { return each_lane(full_range_##name, x); }
DEFINE_FALLBACK(sin)
DEFINE_FALLBACK(cos)

FORMULA mask is_too_large_to_reduce(lane x) { return greater(magnitude(x), K(REDUCES_UP_TO)); }

FORMULA lane sin_forward(lane x) {
    lane y = turned_sine(find_quadrant(magnitude(x)), 0, x);
    mask huge = is_too_large_to_reduce(x);
    return UNLIKELY(any_lane(huge)) ? where(huge, library_sin(x), y) : y;
}

FORMULA lane cos_forward(lane x) {
    lane y = turned_sine(find_quadrant(magnitude(x)), 1, K(0));
    mask huge = is_too_large_to_reduce(x);
    return UNLIKELY(any_lane(huge)) ? where(huge, library_cos(x), y) : y;
}

FORMULA lane tan_forward(lane x) {
    quadrant q = find_quadrant(magnitude(x));
    mask odd = is_odd(q.n);
    lane y = flip_sign(quotient(where(odd, -q.cos_r, q.sin_r), where(odd, q.sin_r, q.cos_r)), x);
    mask huge = is_too_large_to_reduce(x);
    return UNLIKELY(any_lane(huge)) ? where(huge, library_sin(x) / library_cos(x), y) : y;
}

FORMULA lane sin_grad(lane x, lane g) { return g * cos_forward(x); }
FORMULA lane cos_grad(lane x, lane g) { return -g * sin_forward(x); }

FORMULA lane tan_grad(lane x, lane g) {
    lane cosine = cos_forward(x);
    return g / (cosine * cosine);
}

// asin(|x|) where |x| <= 1/2. Beyond that, acos(|x|) / 2, which is asin(sqrt((1 - |x|) / 2)).
FORMULA lane folded_arcsine(lane x, mask *folded) {
    const real c[] = {ASIN_COEFFICIENTS};
    lane a = magnitude(x);
    *folded = greater(a, K(0.5));
    lane square = where(*folded, mul_add(a, K(-0.5), K(0.5)), a * a);
    lane s = where(*folded, square_root(square), a);
    return mul_add(s * square, polynomial(square, c, COUNT_OF(c)), s);
}

FORMULA lane asin_forward(lane x) {
    mask folded;
    lane angle = folded_arcsine(x, &folded);
    return flip_sign(where(folded, mul_add(angle, K(-2), K(HALF_PI)), angle), x);
}

FORMULA lane acos_forward(lane x) {
    mask folded;
    lane angle = flip_sign(folded_arcsine(x, &folded), x);
    lane start = where(less(x, K(0)), K(2 * HALF_PI), K(0));
    return where(folded, mul_add(angle, K(2), start), K(HALF_PI) - angle);
}

// atan(a) = pi/4 + atan((a - 1) / (a + 1)) = pi/2 + atan(-1 / a), whichever has the least argument.
FORMULA lane atan_forward(lane x) {
    const real c[] = {ATAN_COEFFICIENTS};
    lane a = magnitude(x);
    mask low = less(a, K(0.5));
    mask high = greater(a, K(2));
    lane t =
        where(low, a, where(high, K(-1), a - K(1))) / where(low, K(1), where(high, a, a + K(1)));
    lane square = t * t;
    lane angle = mul_add(t * square, polynomial(square, c, COUNT_OF(c)), t);
    return flip_sign(where(low, angle, angle + where(high, K(HALF_PI), K(HALF_PI / 2))), x);
}

FORMULA lane asin_grad(lane x, lane g) { return g * inverse_square_root(one_minus_square(x)); }
FORMULA lane acos_grad(lane x, lane g) { return asin_grad(x, -g); }
FORMULA lane atan_grad(lane x, lane g) { return g / mul_add(x, x, K(1)); }
