// AVX-512 F, DQ, BW and VL.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#include "simd/vector.h"

#define AVX512(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define COMPARE(a, b, how) \
    BY_PRECISION(_mm512_cmp_ps_mask(a, b, how), _mm512_cmp_pd_mask(a, b, how))

typedef BY_PRECISION(__mmask16, __mmask8) mask;

FORMULA lane mul_add(lane a, lane b, lane c) { return AVX512(fmadd)(a, b, c); }
FORMULA lane square_root(lane x) { return AVX512(sqrt)(x); }
FORMULA lane at_least(lane x, lane low) { return AVX512(max)(low, x); }
FORMULA lane at_most(lane x, lane high) { return AVX512(min)(high, x); }
FORMULA lane times_power_of_two(lane x, lane n) { return AVX512(scalef)(x, n); }
FORMULA lane times_shifted_power(lane x, lane n, lane shifted) {
    (void)shifted;
    return times_power_of_two(x, n);
}
FORMULA lane scale_down(lane x, lane n) { return times_power_of_two(x, n); }
#define HAS_LOOK_UP 1
FORMULA lane look_up(const real table[16], lane_bits index) {
    return BY_PRECISION(_mm512_permutexvar_ps((__m512i)index, load(table)),
                        _mm512_permutex2var_pd(load(table), (__m512i)index, load(table + 8)));
}
FORMULA void store_streaming(void *to, lane x) { AVX512(stream)(to, x); }
FORMULA real sum_lanes(lane x) { return AVX512(reduce_add)(x); }

FORMULA mask less(lane a, lane b) { return COMPARE(a, b, _CMP_LT_OQ); }
FORMULA mask less_equal(lane a, lane b) { return COMPARE(a, b, _CMP_LE_OQ); }
FORMULA mask equal(lane a, lane b) { return COMPARE(a, b, _CMP_EQ_OQ); }
FORMULA mask differs(lane a, lane b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
FORMULA mask unordered(lane a, lane b) { return COMPARE(a, b, _CMP_UNORD_Q); }
FORMULA mask is_odd(lane_bits n) {
    return BY_PRECISION(_mm512_test_epi32_mask,
                        _mm512_test_epi64_mask)((__m512i)n, (__m512i)((lane_bits){0} + 1));
}
FORMULA mask both(mask a, mask b) { return BY_PRECISION(_kand_mask16, _kand_mask8)(a, b); }
FORMULA mask either(mask a, mask b) { return BY_PRECISION(_kor_mask16, _kor_mask8)(a, b); }
FORMULA mask negated(mask a) { return BY_PRECISION(_knot_mask16, _knot_mask8)(a); }
FORMULA bool any_lane(mask a) { return a != 0; }
FORMULA lane where(mask m, lane yes, lane no) { return AVX512(mask_blend)(m, no, yes); }
FORMULA lane add_where(mask m, lane a, lane b) { return AVX512(mask_add)(a, m, a, b); }
FORMULA real max_lanes(lane x) { return AVX512(reduce_max)(x); }

FORMULA lane split_exponent(lane x, lane *k) {
    lane m = AVX512(getmant)(x, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_zero);
    *k = where(less(x, K(0)), K(NAN), AVX512(getexp)(x) - AVX512(getexp)(m));
    return m;
}

FORMULA lane split_normal(lane x, lane *k) { return split_exponent(x, k); }

// A root and a division would take three times as long as refining the 14-bit estimate y by the
// series of (1 - e)^(-1/2), where e = 1 - x y^2.
FORMULA lane inverse_square_root(lane x) {
    lane y = AVX512(rsqrt14)(x);
    lane e = mul_add(-x * y, y, K(1));
    lane series = BY_PRECISION(K(0.5), mul_add(mul_add(e, K(0.3125), K(0.375)), e, K(0.5)));
    return where(unordered(e, e), y, mul_add(y * e, series, y));
}

FORMULA mask first_lanes(int count) { return (mask)((1U << count) - 1); }
FORMULA lane load_partial(const real *from, int count) {
    return AVX512(maskz_loadu)(first_lanes(count), from);
}
FORMULA void store_partial(real *to, int count, lane x) {
    AVX512(mask_storeu)(to, first_lanes(count), x);
}

#if REAL_BITS == 32
FORMULA lane load_float16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
FORMULA void store_float16(void *to, lane x) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

// Each pattern numbers the 16-bit halves that a shuffle takes.
#define LANE_NUMBERS ((lane_bits){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
FORMULA lane load_bfloat16(const void *from) {
    return (lane)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)(LANE_NUMBERS << 16),
                                                _mm512_castsi256_si512(_mm256_loadu_si256(from)));
}
FORMULA void store_bfloat16(void *to, lane x) {
    __m512i upper_halves = (__m512i)(LANE_NUMBERS * 0x40004 + 0x30001);
    _mm256_storeu_si256(to, _mm512_castsi512_si256(_mm512_permutexvar_epi16(
                                upper_halves, (__m512i)round_to_bfloat16(x))));
}
#endif

FORMULA mask greater_as_integers(lane a, lane b) {
    return BY_PRECISION(_mm512_cmpgt_epi32_mask, _mm512_cmpgt_epi64_mask)((__m512i)a, (__m512i)b);
}
FORMULA lane even_lanes(lane a, lane b) {
    return BY_PRECISION(SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30),
                        SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14));
}
FORMULA lane reorder_evens(lane x) { return x; }

FORMULA lane zip_groups(lane a, lane b, bool high) {
    return high ? AVX512(unpackhi)(a, b) : AVX512(unpacklo)(a, b);
}
FORMULA lane load_groups(const real *from, int64_t step) {
    __m512 x = _mm512_castps128_ps512(_mm_loadu_ps((const float *)from));
    x = _mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + step)), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + 2 * step)), 2);
    return (lane)_mm512_insertf32x4(x, _mm_loadu_ps((const float *)(from + 3 * step)), 3);
}
FORMULA void store_group(real *to, lane x, int which) {
#define GROUP(number) _mm512_extractf32x4_ps((__m512)x, number)
    _mm_storeu_ps((float *)to, which == 0   ? GROUP(0)
                               : which == 1 ? GROUP(1)
                               : which == 2 ? GROUP(2)
                                            : GROUP(3));
#undef GROUP
}
