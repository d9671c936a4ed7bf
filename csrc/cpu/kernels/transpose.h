// Turns short rows into columns and back, a square of vectors at a time, in registers.
#pragma once

#include "simd/lanes.h"

#define ZIP_1(i) (i), (i) + LANES
#define ZIP_2(i) ZIP_1(i), ZIP_1((i) + 1)
#define ZIP_4(i) ZIP_2(i), ZIP_2((i) + 2)
#define ZIP_8(i) ZIP_4(i), ZIP_4((i) + 4)

#if VECTOR_BYTES == 64
#define ZIP_FROM BY_PRECISION(ZIP_8, ZIP_4)
#elif VECTOR_BYTES == 32
#define ZIP_FROM BY_PRECISION(ZIP_4, ZIP_2)
#else
#define ZIP_FROM BY_PRECISION(ZIP_2, ZIP_1)
#endif

// Interleaves the halves of two vectors that begin at lane `first`.
#define ZIP(a, b, first) SHUFFLE(a, b, ZIP_FROM(first))

// A perfect shuffle, done log2(LANES) times, is a transpose.
INLINE void transpose(lane square[LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        lane zipped[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(square[i], square[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(square[i], square[i + LANES / 2], LANES / 2);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = zipped[i];
    }
}

// A square's worth of the next panel, which is `size` reals on.
INLINE void prefetch_square(const real *rows, int64_t size, int64_t row, int64_t c,
                            int64_t classes) {
    const real *square = rows + size + row * classes + c * LANES;
    for (int64_t i = 0; i < smaller(LANES, classes - c) * LANES; i += 64 / sizeof(real))
        __builtin_prefetch(square + i, 0, 2);
}

// Both work on whole vectors of rows, and `columns` has room for whole vectors of classes too.

static void rows_to_columns(real *columns, int64_t pitch, const real *rows, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES) {
        for (int64_t c = 0; c < classes; c += LANES) {
            int width = (int)smaller(LANES, classes - c);
            prefetch_square(rows, count * classes, row, c, classes);
            lane square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load_partial(rows + (row + i) * classes + c, width);
            transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++)
                store(columns + (c + i) * pitch + row, square[i]);
        }
    }
}

static void columns_to_rows(real *rows, const real *columns, int64_t pitch, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES) {
        for (int64_t c = 0; c < classes; c += LANES) {
            int width = (int)smaller(LANES, classes - c);
            prefetch_square(rows, count * classes, row, c, classes);
            lane square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load(columns + (c + i) * pitch + row);
            transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++)
                store_partial(rows + (row + i) * classes + c, width, square[i]);
        }
    }
}
