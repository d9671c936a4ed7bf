// A step is the few vectors that an elementwise loop takes at once.
#pragma once

#include "simd/lanes.h"

// A formula is one long chain of dependent operations. Working on several vectors fills its gaps.
enum {
    INTERLEAVE = VECTOR_BYTES == 32 ? 4 : 2,
    STEP_LANES = INTERLEAVE * LANES,
    STEP_BYTES = INTERLEAVE * VECTOR_BYTES,
};
// Long formulas issue loads too rarely for the hardware prefetcher to run far enough ahead. That
// holds with AVX-512. With AVX2, prefetching can instead slow a short formula by half.
enum { PREFETCHES = VECTOR_BYTES == 64, PREFETCH_BYTES = 2048 };

INLINE void prefetch_vectors(const char *first, int count, bool wanted) {
    if (!wanted)
        return;
    UNROLL
    for (int line = 0; line < count * VECTOR_BYTES; line += 64)
        __builtin_prefetch(first + line + PREFETCH_BYTES);
}

INLINE void prefetch_step(const char *step, bool wanted) {
    prefetch_vectors(step, INTERLEAVE, wanted);
}

#define FOR_EACH_VECTOR FOR_VECTORS(INTERLEAVE)

INLINE void load_vectors(lane values[], const char *from, int count) {
    prefetch_vectors(from, count, PREFETCHES);
    FOR_VECTORS(count) values[v] = load(from + v * VECTOR_BYTES);
}

INLINE void store_vectors(char *to, bool streams, const lane values[], int count) {
    if (streams) {
        FOR_VECTORS(count) store_streaming(to + v * VECTOR_BYTES, values[v]);
    } else {
        prefetch_vectors(to, count, PREFETCHES);
        FOR_VECTORS(count) store(to + v * VECTOR_BYTES, values[v]);
    }
}

// One vector of each of a step's arrays, as a formula takes them.
INLINE void operands_of(lane operands[], lane in[][INTERLEAVE], int arrays, int v) {
    UNROLL
    for (int i = 0; i < arrays; i++)
        operands[i] = in[i][v];
}

// These two take an array of reals or, beside float32, of 16-bit floats, from element `at` on.
// Only losses use them, which are long formulas, so they may prefetch reals on every CPU.

INLINE void load_step_as(dtype type, lane values[], const char *array, int64_t at,
                         bool prefetches) {
#if REAL_BITS == 32
    if (type == DT_BFLOAT16) {
        FOR_EACH_VECTOR values[v] = load_bfloat16(array + 2 * (at + v * LANES));
        return;
    }
    if (type == DT_FLOAT16) {
        FOR_EACH_VECTOR values[v] = load_float16(array + 2 * (at + v * LANES));
        return;
    }
#endif
    (void)type;
    prefetch_step(array + at * (int64_t)sizeof(real), prefetches && !PREFETCHES);
    load_vectors(values, array + at * (int64_t)sizeof(real), INTERLEAVE);
}

INLINE void store_step_as(dtype type, char *array, int64_t at, bool streams, const lane values[],
                          bool prefetches) {
#if REAL_BITS == 32
    if (type == DT_BFLOAT16) {
        FOR_EACH_VECTOR store_bfloat16(array + 2 * (at + v * LANES), values[v]);
        return;
    }
    if (type == DT_FLOAT16) {
        FOR_EACH_VECTOR store_float16(array + 2 * (at + v * LANES), values[v]);
        return;
    }
#endif
    (void)type;
    prefetch_step(array + at * (int64_t)sizeof(real), prefetches && !PREFETCHES && !streams);
    store_vectors(array + at * (int64_t)sizeof(real), streams, values, INTERLEAVE);
}

// Pairwise, so that the error grows with the logarithm of the count. The vectors are lost.
INLINE real sum_pairwise(lane sums[], int64_t count) {
    for (int64_t width = count; width > 1; width = (width + 1) / 2)
        for (int64_t i = 0; i < width / 2; i++)
            sums[i] += sums[i + (width + 1) / 2];
    return sum_lanes(sums[0]); // NOLINT(*CallAndMessage): there is one at least
}
