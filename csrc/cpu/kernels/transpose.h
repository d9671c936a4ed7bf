// Turns short rows into columns and back, a square of vectors at a time, in registers.
#pragma once

#include "simd/lanes.h"

// ZIP interleaves the low or high halves of each group of lanes in two vectors. A group is the
// whole vector, except with AVX2, where a shuffle across its two halves takes several steps.
#ifdef ISA_avx2
enum { GROUP_LANES = LANES / 2 };
#define ZIP(a, b, high) ((high) ? AVX2(unpackhi)(a, b) : AVX2(unpacklo)(a, b))
#else
enum { GROUP_LANES = LANES };
#define PAIRS_1(i) (i), (i) + LANES
#define PAIRS_2(i) PAIRS_1(i), PAIRS_1((i) + 1)
#define PAIRS_4(i) PAIRS_2(i), PAIRS_2((i) + 2)
#define PAIRS_8(i) PAIRS_4(i), PAIRS_4((i) + 4)
#ifdef ISA_avx512
#define PAIRS_FROM BY_PRECISION(PAIRS_8, PAIRS_4)
#else
#define PAIRS_FROM BY_PRECISION(PAIRS_2, PAIRS_1)
#endif
#define ZIP(a, b, high) SHUFFLE(a, b, PAIRS_FROM((high) * LANES / 2))
#endif

// A perfect shuffle, done log2(GROUP_LANES) times, is a transpose.
INLINE void transpose_groups(lane square[GROUP_LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(GROUP_LANES); round++) {
        lane zipped[GROUP_LANES];
        UNROLL
        for (int i = 0; i < GROUP_LANES / 2; i++) {
            zipped[2 * i] = ZIP(square[i], square[i + GROUP_LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(square[i], square[i + GROUP_LANES / 2], 1);
        }
        UNROLL
        for (int i = 0; i < GROUP_LANES; i++)
            square[i] = zipped[i];
    }
}

INLINE void transpose(lane square[LANES]) {
    transpose_groups(square);
#ifdef ISA_avx2
    transpose_groups(square + GROUP_LANES);
    UNROLL
    for (int i = 0; i < GROUP_LANES; i++) {
        __m256 upper = (__m256)square[i];
        __m256 lower = (__m256)square[i + GROUP_LANES];
        square[i] = (lane)_mm256_permute2f128_ps(upper, lower, 0x20);
        square[i + GROUP_LANES] = (lane)_mm256_permute2f128_ps(upper, lower, 0x31);
    }
#endif
}

// Prefetches one square's share of the next block of rows, which starts `size` reals later.
INLINE void prefetch_square(const real *rows, int64_t size, int64_t row, int64_t c,
                            int64_t classes) {
    const real *square = rows + size + row * classes + c * LANES;
    for (int64_t i = 0; i < smaller(LANES, classes - c) * LANES; i += 64 / sizeof(real))
        __builtin_prefetch(square + i, 0, 2);
}

// Partial loads and stores are slow on some CPUs, so whole vectors overrun into the following rows
// wherever they still end inside the buffer.
INLINE bool square_in_bounds(int64_t row, int64_t c, int64_t count, int64_t classes) {
    return (row + LANES - 1) * classes + c + LANES <= round_up(count, LANES) * classes;
}

// Both directions round `count` up to LANES rows. `columns` needs `classes` rounded up likewise.

static void rows_to_columns(real *columns, int64_t pitch, const real *rows, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES) {
        for (int64_t c = 0; c < classes; c += LANES) {
            prefetch_square(rows, count * classes, row, c, classes);
            const real *from = rows + row * classes + c;
            lane square[LANES];
            if (square_in_bounds(row, c, count, classes)) {
                UNROLL
                for (int i = 0; i < LANES; i++)
                    square[i] = load(from + i * classes);
            } else {
                UNROLL
                for (int i = 0; i < LANES; i++)
                    square[i] = load_partial(from + i * classes, (int)(classes - c));
            }
            transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++)
                store(columns + (c + i) * pitch + row, square[i]);
        }
    }
}

// The last classes go first, so that later stores overwrite their overrun into the next row.
static void columns_to_rows(real *rows, const real *columns, int64_t pitch, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES) {
        for (int64_t c = (classes - 1) & -LANES; c >= 0; c -= LANES) {
            prefetch_square(rows, count * classes, row, c, classes);
            real *to = rows + row * classes + c;
            lane square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load(columns + (c + i) * pitch + row);
            transpose(square);
            if (square_in_bounds(row, c, count, classes)) {
                UNROLL
                for (int i = 0; i < LANES; i++)
                    store(to + i * classes, square[i]);
            } else {
                UNROLL
                for (int i = 0; i < LANES; i++)
                    store_partial(to + i * classes, (int)(classes - c), square[i]);
            }
        }
    }
}
