// The trigonometric functions, their inverses and their gradients. g is the upstream gradient.
// Errors are the worst in float32, from `make accuracy`.
#pragma once

#include "math/coefficients.h"
#include "math/constants.h"
#include "simd/lanes.h"

// x = n pi/2 + r, with |r| <= pi/4.
typedef struct {
    lane sin_r, cos_r;
    lane_bits n; // in its lowest bits
} quadrant;

// Cody-Waite range reduction, for x from 0 to REDUCES_UP_TO: n pi/2 is subtracted in parts, so that
// r keeps its precision however close x is to a multiple of pi/2.
FORMULA quadrant find_quadrant(lane x) {
    const real parts[] = {HALF_PI_PARTS};
    const real s[] = {SIN_COEFFICIENTS};
    const real c[] = {1, COS_COEFFICIENTS};
    lane shifted = mul_add(x, K(1 / HALF_PI), K(ROUNDING_SHIFT));
    lane n = shifted - K(ROUNDING_SHIFT);
    lane r = x;
    lane rounding_error = K(0); // of the subtractions, which are more without fused multiply-add
    UNROLL
    for (int i = 0; i < COUNT_OF(parts); i++) {
        lane before = r;
        r = mul_add(n, splat(-parts[i]), r);
        rounding_error += mul_add(n, splat(-parts[i]), before - r);
    }
    r = MUL_ADD_IS_FUSED ? r : r + rounding_error;
    lane square = r * r;
    quadrant found = {mul_add(r * square, polynomial(square, s, COUNT_OF(s)), r),
                      polynomial(square, c, COUNT_OF(c)), as_bits(shifted)};
    return found;
}

// sin(x + quadrants pi/2), negated where `sign` has its sign bit set. sin(n pi/2 + r) is sin r,
// cos r, -sin r or -cos r, by n mod 4.
FORMULA lane shifted_sine(quadrant x, int quadrants, lane sign) {
    lane_bits n = x.n + (real_bits)quadrants;
    return flip_sign(where(is_odd(n), x.cos_r, x.sin_r),
                     from_bits(n << (REAL_BITS - 2) ^ as_bits(sign)));
}

// At a huge x beside a multiple of pi/2, glibc's double functions lose up to 18 bits. On Windows it
// is the long double ones that fail.
#if defined(__GLIBC__) && !defined(__CUDACC__)
#define FULL_RANGE(name) BY_PRECISION(name##f, name##l)
#else
#define FULL_RANGE(name) LIBM(name)
#endif

#define DEFINE_FALLBACK(name)                                  \
    FORMULA real full_range_##name(real x) {                   \
        return x - x == 0 ? (real)FULL_RANGE(name)(x) : x - x; \
    }                                                          \
    RARE_FORMULA lane library_##name(lane x) { return each_lane(full_range_##name, x); }
DEFINE_FALLBACK(sin)
DEFINE_FALLBACK(cos)

FORMULA mask is_too_large_to_reduce(lane x) { return greater(magnitude(x), K(REDUCES_UP_TO)); }

FORMULA lane sin_forward(lane x) { // error: 1.5 ULP at -22.241785
    lane y = shifted_sine(find_quadrant(magnitude(x)), 0, x);
    mask huge = is_too_large_to_reduce(x);
    return UNLIKELY(any_lane(huge)) ? where(huge, library_sin(x), y) : y;
}

FORMULA lane library_cos_if_huge(lane x, lane otherwise) {
    mask huge = is_too_large_to_reduce(x);
    return UNLIKELY(any_lane(huge)) ? where(huge, library_cos(x), otherwise) : otherwise;
}

FORMULA lane cos_forward(lane x) { // error: 1.5 ULP at -1.3188853
    return library_cos_if_huge(x, shifted_sine(find_quadrant(magnitude(x)), 1, K(0)));
}

// tan(n pi/2 + r) = sin r / cos r for even n, else -cos r / sin r. Error: 3.4 ULP at -2.3739078.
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
    quadrant q = find_quadrant(magnitude(x));
    lane cosine = library_cos_if_huge(x, where(is_odd(q.n), q.sin_r, q.cos_r)); // but for its sign
    return g / (cosine * cosine); // tan' = 1 / cos^2. Error: 5.1 ULP at -2.3697138
}

// asin |x| for |x| <= 1/2. Beyond that it sets `reduced`, and gives acos |x| / 2 by the half-angle
// identity, as asin(sqrt((1 - |x|) / 2)).
FORMULA lane reduced_arcsine(lane x, mask *reduced) {
    const real c[] = {ASIN_COEFFICIENTS};
    lane a = magnitude(x);
    *reduced = greater(a, K(0.5));
    lane square = where(*reduced, mul_add(a, K(-0.5), K(0.5)), a * a);
    lane s = where(*reduced, square_root(square), a);
    return mul_add(s * square, polynomial(square, c, COUNT_OF(c)), s);
}

FORMULA lane asin_forward(lane x) { // asin = pi/2 - acos. Error: 2.3 ULP at -0.5013164
    mask reduced;
    lane angle = reduced_arcsine(x, &reduced);
    return flip_sign(where(reduced, mul_add(angle, K(-2), K(HALF_PI)), angle), x);
}

FORMULA lane acos_forward(lane x) { // acos(-x) = pi - acos(x). Error: 1.2 ULP at -0.51300496
    mask reduced;
    lane angle = flip_sign(reduced_arcsine(x, &reduced), x);
    lane offset = where(less(x, K(0)), K(2 * HALF_PI), K(0));
    return where(reduced, mul_add(angle, K(2), offset), K(HALF_PI) - angle);
}

// atan(a) = pi/4 + atan((a - 1) / (a + 1)) = pi/2 + atan(-1 / a), of which one has an argument
// within 1/2 of 0. Error: 2.0 ULP at 0.53740066.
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

// asin' = -acos' = 1 / sqrt(1 - x^2), with 2.1 ULP at -0.8639222, and atan' = 1 / (1 + x^2).
FORMULA lane asin_grad(lane x, lane g) { return g * inverse_square_root(one_minus_square(x)); }
FORMULA lane acos_grad(lane x, lane g) { return asin_grad(x, -g); }
FORMULA lane atan_grad(lane x, lane g) { return g / mul_add(x, x, K(1)); }
