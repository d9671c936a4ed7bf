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
#ifdef __clang__
#define ZIP(a, b, first) __builtin_shufflevector(a, b, ZIP_FROM(first))
#else
#define ZIP(a, b, first) __builtin_shuffle(a, b, (lane_bits){ZIP_FROM(first)})
#endif

// A perfect shuffle, done log2(LANES) times, is a transpose.
INLINE void transpose_square(real *to, int64_t to_pitch, const real *from, int64_t from_pitch) {
    lane square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        square[i] = load(from + i * from_pitch);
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
    UNROLL
    for (int i = 0; i < LANES; i++)
        store(to + i * to_pitch, square[i]);
}

// Both buffers have room for whole squares, which reach past the last row and the last class.
static void rows_to_columns(real *columns, int64_t pitch, const real *rows, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES)
        for (int64_t c = 0; c < classes; c += LANES)
            transpose_square(columns + c * pitch + row, pitch, rows + row * classes + c, classes);
}

// A row's last square spills into the next row, so it goes first and is then written over.
static void columns_to_rows(real *rows, const real *columns, int64_t pitch, int64_t count,
                            int64_t classes) {
    for (int64_t row = 0; row < count; row += LANES)
        for (int64_t c = (classes - 1) / LANES * LANES; c >= 0; c -= LANES)
            transpose_square(rows + row * classes + c, classes, columns + c * pitch + row, pitch);
}
