// Turns short rows into columns and back, in registers. A vector is taken as groups of 16 bytes,
// each loaded from another row, since a shuffle within groups is the cheap kind.
#pragma once

#include "simd/lanes.h"

// A perfect shuffle, done log2(GROUP_LANES) times, is a transpose.
INLINE void transpose_groups(lane square[GROUP_LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(GROUP_LANES); round++) {
        lane zipped[GROUP_LANES];
        UNROLL
        for (int i = 0; i < GROUP_LANES / 2; i++) {
            zipped[2 * i] = zip_groups(square[i], square[i + GROUP_LANES / 2], false);
            zipped[2 * i + 1] = zip_groups(square[i], square[i + GROUP_LANES / 2], true);
        }
        UNROLL
        for (int i = 0; i < GROUP_LANES; i++)
            square[i] = zipped[i];
    }
}

// A square is GROUP_LANES columns of LANES rows, with a vector for each column.

INLINE void load_square(lane square[GROUP_LANES], const real *rows, int64_t width) {
    UNROLL
    for (int i = 0; i < GROUP_LANES; i++)
        square[i] = load_groups(rows + i * width, GROUP_LANES * width);
    transpose_groups(square);
}

// Row after row, so that one which is narrower than a group has its overrun overwritten.
INLINE void store_square(real *rows, int64_t width, lane square[GROUP_LANES]) {
    transpose_groups(square);
    UNROLL
    for (int row = 0; row < LANES; row++)
        store_group(rows + row * width, square[row % GROUP_LANES], row / GROUP_LANES);
}

INLINE void read_square(real *columns, int64_t pitch, const real *rows, int64_t width) {
    lane square[GROUP_LANES];
    load_square(square, rows, width);
    UNROLL
    for (int i = 0; i < GROUP_LANES; i++)
        store(columns + i * pitch, square[i]);
}

INLINE void write_square(real *rows, int64_t width, const real *columns, int64_t pitch) {
    lane square[GROUP_LANES];
    UNROLL
    for (int i = 0; i < GROUP_LANES; i++)
        square[i] = load(columns + i * pitch);
    store_square(rows, width, square);
}

// Both directions round `count` up to LANES rows. `columns` has room for GROUP_LANES at least. A
// row's last group overlaps the one before it. Narrower rows reach into the next, so unless they
// `are_followed` by others that may be read or are still to be written, the last go through a copy.

INLINE void rows_to_columns(real *columns, int64_t pitch, const real *rows, int64_t count,
                            int64_t width, bool are_followed) {
    for (int64_t row = 0; row < count; row += LANES, columns += LANES) {
        const real *from = rows + row * width;
        real copy[(LANES + 1) * GROUP_LANES];
        if (width < GROUP_LANES && !are_followed && row + LANES >= count)
            from = memcpy(copy, from, (size_t)width * VECTOR_BYTES);
        for (int64_t c = 0; c < width - GROUP_LANES; c += GROUP_LANES)
            read_square(columns + c * pitch, pitch, from + c, width);
        int64_t last = larger(width - GROUP_LANES, 0);
        read_square(columns + last * pitch, pitch, from + last, width);
    }
}

INLINE void columns_to_rows(real *rows, const real *columns, int64_t pitch, int64_t count,
                            int64_t width, bool are_followed) {
    for (int64_t row = 0; row < count; row += LANES, columns += LANES) {
        real copy[(LANES + 1) * GROUP_LANES];
        real *to = width < GROUP_LANES && !are_followed && row + LANES >= count
                       ? copy
                       : rows + row * width;
        for (int64_t c = 0; c < width - GROUP_LANES; c += GROUP_LANES)
            write_square(to + c, width, columns + c * pitch, pitch);
        int64_t last = larger(width - GROUP_LANES, 0);
        write_square(to + last, width, columns + last * pitch, pitch);
        if (to == copy)
            memcpy(rows + row * width, copy, (size_t)width * VECTOR_BYTES);
    }
}
