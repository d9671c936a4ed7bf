// AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#include "simd/vector_masks.h"

#define AVX2(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)

FORMULA lane mul_add(lane a, lane b, lane c) { return AVX2(fmadd)(a, b, c); }
FORMULA lane square_root(lane x) { return AVX2(sqrt)(x); }
FORMULA lane inverse_square_root(lane x) { return K(1) / square_root(x); }
FORMULA lane at_least(lane x, lane low) { return AVX2(max)(low, x); }
FORMULA lane at_most(lane x, lane high) { return AVX2(min)(high, x); }
FORMULA void store_streaming(void *to, lane x) { AVX2(stream)(to, x); }

FORMULA mask unordered(lane a, lane b) {
    return (mask)BY_PRECISION(_mm256_cmp_ps(a, b, _CMP_UNORD_Q), _mm256_cmp_pd(a, b, _CMP_UNORD_Q));
}
FORMULA bool any_lane(mask a) { return AVX2(movemask)((lane)a) != 0; }

FORMULA lane load_partial(const real *from, int count) {
    return AVX2(maskload)(from, (__m256i)first_lanes(count));
}
FORMULA void store_partial(real *to, int count, lane x) {
    AVX2(maskstore)(to, (__m256i)first_lanes(count), x);
}

#if REAL_BITS == 32
FORMULA lane load_float16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
FORMULA void store_float16(void *to, lane x) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

// Each byte of these patterns numbers the byte that a shuffle takes; 0x80 gives 0.
FORMULA lane load_bfloat16(const void *from) {
    __m256i pattern = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080,
                                        0x0b0a8080, 0x0d0c8080, 0x0f0e8080);
    return (lane)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(from)), pattern);
}
FORMULA void store_bfloat16(void *to, lane x) {
    __m256i pattern = _mm256_set1_epi64x(0x0f0e0b0a07060302);
    __m256i halves = _mm256_shuffle_epi8((__m256i)round_to_bfloat16(x), pattern);
    _mm_storeu_si128(to, _mm256_castsi256_si128(_mm256_permute4x64_epi64(halves, 0x08)));
}
#endif

// GCC 12 compares the mask with 0 again for the intrinsic, unless it comes straight from a compare.
FORMULA lane blend(mask m, lane yes, lane no) {
    lane chosen;
    // NOLINTNEXTLINE(*no-assembler)
    __asm__(BY_PRECISION("vblendvps", "vblendvpd") " %3, %2, %1, %0"
            : "=x"(chosen)
            : "x"(no), "xm"(yes), "x"(m));
    return chosen;
}

// Shuffles across a vector's 128-bit halves are slow, so even_lanes leaves that to reorder_evens.
FORMULA lane even_lanes(lane a, lane b) {
    return BY_PRECISION(_mm256_shuffle_ps(a, b, 0x88), _mm256_unpacklo_pd(a, b));
}
FORMULA lane reorder_evens(lane x) { return (lane)_mm256_permute4x64_pd((__m256d)x, 0xd8); }

FORMULA lane zip_groups(lane a, lane b, bool high) {
    return high ? AVX2(unpackhi)(a, b) : AVX2(unpacklo)(a, b);
}
FORMULA lane load_groups(const real *from, int64_t step) {
    return (lane)_mm256_loadu2_m128((const float *)(from + step), (const float *)from);
}
FORMULA void store_group(real *to, lane x, int which) {
    _mm_storeu_ps((float *)to,
                  which ? _mm256_extractf128_ps((__m256)x, 1) : _mm256_castps256_ps128((__m256)x));
}
