// The AVX-512 intrinsics that csrc/simd/avx512.h uses, lane by lane, for a CPU that lacks them.
// This shows the logic of 64-byte vectors and of mask registers, not the hardware's own answers.
#pragma once

enum { LANES_ps = 16, LANES_pd = 8 };
typedef uint16_t __mmask16;
typedef uint8_t __mmask8;
typedef real floats __attribute__((vector_size(64)));
typedef BY_PRECISION(int32_t, int64_t) __m512i __attribute__((vector_size(64)));
typedef uint16_t halves __attribute__((vector_size(32)));

enum { _CMP_LT_OQ = 1, _CMP_EQ_OQ = 2, _CMP_UNORD_Q = 8, _CMP_LE_OQ = 3, _CMP_NEQ_UQ = 13 };
enum { _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_zero, _MM_FROUND_TO_NEAREST_INT };

#define WIDTH BY_PRECISION(LANES_ps, LANES_pd)
#define NAMED(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define STAND_IN static __attribute__((unused, noinline))
#define EACH_LANE for (int i = 0; i < WIDTH; i++)
#define CHOSEN (m >> i & 1)

#define RETURNS_LANES(value)           \
    {                                  \
        floats result;                 \
        EACH_LANE result[i] = (value); \
        return result;                 \
    }
#define RETURNS_MASK(truth)                         \
    {                                               \
        unsigned result = 0;                        \
        EACH_LANE result |= (unsigned)(truth) << i; \
        return result;                              \
    }

// As the bits of the _CMP_ constants above.
static inline int relation(real a, real b) { return a < b ? 1 : a == b ? 2 : a > b ? 4 : 8; }

static inline real scaled_and_flushed(real x, real n) {
    real scaled = n != n ? n : (real)ldexpl(x, (int)fmax(-9999, fmin(9999, floor(n))));
    return fpclassify(scaled) == FP_SUBNORMAL ? 0 : scaled;
}

static inline real mantissa(real x) {
    if (x == 0 || isinf(x))
        return 1;
    int exponent = 0;
    real m = (real)(2 * frexpl(fabsl(x), &exponent));
    return m >= 1.5 ? m / 2 : m;
}

static inline real to_14_bits(real x) {
    real_bits bits = 0;
    memcpy(&bits, &x, sizeof x);
    bits &= (real_bits)-1 << (FRACTION_BITS - 14);
    memcpy(&x, &bits, sizeof x);
    return x;
}

// clang-format off
STAND_IN floats NAMED(fmadd)(floats a, floats b, floats c) RETURNS_LANES(LIBM(fma)(a[i], b[i], c[i]))
STAND_IN floats NAMED(sqrt)(floats a) RETURNS_LANES(LIBM(sqrt)(a[i]))
STAND_IN floats NAMED(rsqrt14)(floats a) RETURNS_LANES(to_14_bits(1 / LIBM(sqrt)(a[i])))
STAND_IN floats NAMED(max)(floats a, floats b) RETURNS_LANES(a[i] > b[i] ? a[i] : b[i])
STAND_IN floats NAMED(min)(floats a, floats b) RETURNS_LANES(a[i] < b[i] ? a[i] : b[i])
STAND_IN floats NAMED(scalef)(floats a, floats n) RETURNS_LANES(scaled_and_flushed(a[i], n[i]))
STAND_IN floats NAMED(getexp)(floats a) RETURNS_LANES((real)logbl(a[i]))
STAND_IN floats NAMED(getmant)(floats a, int range, int sign) RETURNS_LANES(mantissa(a[i]))
STAND_IN floats NAMED(mask_blend)(unsigned m, floats a, floats b) RETURNS_LANES(CHOSEN ? b[i] : a[i])
STAND_IN floats NAMED(mask_add)(floats a, unsigned m, floats b, floats c) RETURNS_LANES(CHOSEN ? b[i] + c[i] : a[i])
STAND_IN floats NAMED(maskz_loadu)(unsigned m, const real *from) RETURNS_LANES(CHOSEN ? from[i] : 0)
STAND_IN floats NAMED(permutexvar)(__m512i index, floats a) RETURNS_LANES(a[index[i] & (WIDTH - 1)])
STAND_IN floats NAMED(permutex2var)(floats a, __m512i index, floats b) RETURNS_LANES((index[i] & WIDTH ? b : a)[index[i] & (WIDTH - 1)])
STAND_IN floats _mm512_cvtph_ps(halves a) RETURNS_LANES(from_float16(a[i]))

STAND_IN unsigned BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(floats a, floats b, int how) RETURNS_MASK((relation(a[i], b[i]) & how) != 0)
STAND_IN unsigned BY_PRECISION(_mm512_test_epi32_mask, _mm512_test_epi64_mask)(__m512i a, __m512i b) RETURNS_MASK((a[i] & b[i]) != 0)
STAND_IN unsigned BY_PRECISION(_mm512_cmpgt_epi32_mask, _mm512_cmpgt_epi64_mask)(__m512i a, __m512i b) RETURNS_MASK(a[i] > b[i])
STAND_IN unsigned BY_PRECISION(_kand_mask16, _kand_mask8)(unsigned a, unsigned b) { return a & b; }
STAND_IN unsigned BY_PRECISION(_kor_mask16, _kor_mask8)(unsigned a, unsigned b) { return a | b; }
STAND_IN unsigned BY_PRECISION(_knot_mask16, _knot_mask8)(unsigned a) { return ~a; }
// clang-format on

STAND_IN void NAMED(mask_storeu)(real *to, unsigned m, floats a) {
    for (int i = 0; i < WIDTH; i++)
        if (CHOSEN)
            to[i] = a[i];
}

STAND_IN void NAMED(stream)(void *to, floats a) {
    if ((uintptr_t)to % sizeof a)
        __builtin_trap();
    memcpy(to, &a, sizeof a);
}

STAND_IN real NAMED(reduce_add)(floats a) {
    for (int half = WIDTH / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            a[i] += a[i + half];
    return a[0];
}

STAND_IN real NAMED(reduce_max)(floats a) {
    for (int i = 1; i < WIDTH; i++)
        a[0] = a[0] > a[i] ? a[0] : a[i];
    return a[0];
}

STAND_IN halves _mm512_cvtps_ph(floats a, int rounding) {
    halves result = {0};
    for (int i = 0; i < WIDTH; i++)
        result[i] = to_float16((float)a[i]);
    return result;
}

STAND_IN halves _mm256_loadu_si256(const void *from) {
    halves loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

STAND_IN void _mm256_storeu_si256(void *to, halves a) { memcpy(to, &a, sizeof a); }

typedef uint16_t all_halves __attribute__((vector_size(64)));

STAND_IN __m512i _mm512_maskz_permutexvar_epi16(uint32_t m, __m512i index, __m512i a) {
    all_halves result;
    for (int i = 0; i < 32; i++)
        result[i] = CHOSEN ? ((all_halves)a)[((all_halves)index)[i] % 32] : 0;
    return (__m512i)result;
}

// clang-format off
STAND_IN __m512i _mm512_permutexvar_epi16(__m512i index, __m512i a) { return _mm512_maskz_permutexvar_epi16(UINT32_MAX, index, a); }
STAND_IN halves _mm512_castsi512_si256(__m512i a) { return _mm256_loadu_si256(&a); }
STAND_IN __m512i _mm512_castsi256_si512(halves a) { __m512i wide = {0}; _mm256_storeu_si256(&wide, a); return wide; }
// clang-format on

// Groups of 16 bytes, which these take as float32 whatever the precision.
typedef float __m128 __attribute__((vector_size(16)));
typedef float __m512 __attribute__((vector_size(64)));

enum { IN_GROUP = WIDTH / 4 };
#define ZIPPED(half) (i % 2 ? b : a)[i - i % IN_GROUP + (half) * IN_GROUP / 2 + i % IN_GROUP / 2]

// clang-format off
STAND_IN floats NAMED(unpacklo)(floats a, floats b) RETURNS_LANES(ZIPPED(0))
STAND_IN floats NAMED(unpackhi)(floats a, floats b) RETURNS_LANES(ZIPPED(1))
STAND_IN __m128 _mm_loadu_ps(const float *from) { __m128 a; memcpy(&a, from, sizeof a); return a; }
STAND_IN void _mm_storeu_ps(float *to, __m128 a) { memcpy(to, &a, sizeof a); }
STAND_IN __m512 _mm512_insertf32x4(__m512 a, __m128 group, int which) { _mm_storeu_ps((float *)&a + 4 * which, group); return a; }
STAND_IN __m128 _mm512_extractf32x4_ps(__m512 a, int which) { return _mm_loadu_ps((float *)&a + 4 * which); }
STAND_IN __m512 _mm512_castps128_ps512(__m128 group) { return _mm512_insertf32x4((__m512){0}, group, 0); }
// clang-format on

STAND_IN __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int pattern) {
    __m512 result = {0};
    for (int i = 0; i < 4; i++)
        result = _mm512_insertf32x4(result,
                                    _mm512_extractf32x4_ps(i < 2 ? a : b, pattern >> 2 * i & 3), i);
    return result;
}
