// 128-bit vectors for any CPU: SSE2 on x86-64, NEON on arm64. mul_add may round twice here.
#pragma once

#define VECTOR_BYTES 16
#include "simd/vector_masks.h"

#ifdef __SSE2__
#include <emmintrin.h>
#define SSE2(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)

FORMULA lane at_least(lane x, lane low) { return SSE2(max)(low, x); }
FORMULA lane at_most(lane x, lane high) { return SSE2(min)(high, x); }
FORMULA void store_streaming(void *to, lane x) { SSE2(stream)(to, x); }
FORMULA mask unordered(lane a, lane b) { return (mask)SSE2(cmpunord)(a, b); }
FORMULA bool any_lane(mask a) { return SSE2(movemask)((lane)a) != 0; }
#else
FORMULA lane at_least(lane x, lane low) { return where(less(x, low), low, x); }
FORMULA lane at_most(lane x, lane high) { return where(less(high, x), high, x); }
FORMULA void store_streaming(void *to, lane x) { store(to, x); }
FORMULA mask unordered(lane a, lane b) { return ~(equal(a, a) & equal(b, b)); }
FORMULA bool any_lane(mask a) {
    typedef uint64_t halves __attribute__((vector_size(16)));
    return (((halves)a)[0] | ((halves)a)[1]) != 0;
}
#endif

#ifdef __aarch64__
#include <arm_neon.h>
FORMULA lane mul_add(lane a, lane b, lane c) { return BY_PRECISION(vfmaq_f32, vfmaq_f64)(c, a, b); }
#else
FORMULA lane mul_add(lane a, lane b, lane c) { return a * b + c; }
#endif

FORMULA lane square_root(lane x) {
    for (int i = 0; i < LANES; i++)
        x[i] = BY_PRECISION(__builtin_sqrtf, __builtin_sqrt)(x[i]);
    return x;
}

FORMULA lane inverse_square_root(lane x) { return K(1) / square_root(x); }

FORMULA lane load_partial(const real *from, int count) {
    if (count == LANES)
        return load(from);
    lane x = {0};
    for (int i = 0; i < LANES; i++)
        x[i] = i < count ? from[i] : 0;
    return x;
}

FORMULA void store_partial(real *to, int count, lane x) {
    if (count == LANES)
        store(to, x);
    for (int i = 0; count < LANES && i < count; i++)
        to[i] = x[i];
}

#if REAL_BITS == 32
// These two are long, so they are called and not inlined.
NOINLINE __attribute__((unused)) lane load_float16(const void *from) {
    uint16_t halves[LANES];
    memcpy(halves, from, sizeof halves);
    return (lane){from_float16(halves[0]), from_float16(halves[1]), from_float16(halves[2]),
                  from_float16(halves[3])};
}
NOINLINE __attribute__((unused)) void store_float16(void *to, lane x) {
    uint16_t halves[LANES];
    for (int i = 0; i < LANES; i++)
        halves[i] = to_float16(x[i]);
    memcpy(to, halves, sizeof halves);
}
#endif

FORMULA lane blend(mask m, lane yes, lane no) {
    return from_bits((m & as_bits(yes)) | (~m & as_bits(no)));
}

FORMULA lane even_lanes(lane a, lane b) {
    return BY_PRECISION(SHUFFLE(a, b, 0, 2, 4, 6), SHUFFLE(a, b, 0, 2));
}
FORMULA lane reorder_evens(lane x) { return x; }

FORMULA lane zip_groups(lane a, lane b, bool high) {
    return high ? BY_PRECISION(SHUFFLE(a, b, 2, 6, 3, 7), SHUFFLE(a, b, 1, 3))
                : BY_PRECISION(SHUFFLE(a, b, 0, 4, 1, 5), SHUFFLE(a, b, 0, 2));
}
FORMULA lane load_groups(const real *from, int64_t step) {
    (void)step;
    return load(from);
}
FORMULA void store_group(real *to, lane x, int which) {
    (void)which;
    store(to, x);
}
