// Finds the maxima of a vector of windows. Keys and indices travel in lanes, as bits.
#pragma once

#include "cpu/kernels/pooling/keys.h"

typedef struct {
    lane value, index;
} running_max;

INLINE lane splat_key(int64_t value) { return (lane)((key)value + (lane_integers){0}); }
INLINE lane add_keys(lane a, lane b) { return from_bits(as_bits(a) + as_bits(b)); }

// The first maximum wins, and NaN is the largest.
INLINE void update_max(running_max *best, lane value, lane index, bool floats) {
    mask wins = floats
                    ? both(negated(less_equal(value, best->value)), equal(best->value, best->value))
                    : greater_as_integers(value, best->value);
    best->value = where(wins, value, best->value);
    best->index = where(wins, index, best->index);
}

// A window's elements in a tile, and how far apart they are there and in their plane.
typedef struct {
    int64_t rows, columns;
    int64_t row_step, column_step;
    int64_t wrap; // the pitch of a row that is deinterleaved by the stride; else 0
    lane row_index, column_index;
} window_shape;

// Scans `vectors` of windows side by side. The caller initialises `best`, whose indices count from
// the window's first element. With a stride of 2, lanes are in the order of even_lanes.
INLINE void scan_windows(running_max best[], int vectors, const key *window, int stride,
                         window_shape shape, bool floats) {
    lane row_index = K(0);
#pragma GCC unroll 3
    for (int64_t i = 0; i < shape.rows; i++) {
        lane index = row_index;
        int64_t column = 0;
#pragma GCC unroll 3
        for (int64_t j = 0; j < shape.columns; j++) {
            UNROLL
            for (int v = 0; v < vectors; v++) {
                const key *tap = window + i * shape.row_step + column + v * stride * LANES;
                lane value = stride == 1 ? load(tap) : even_lanes(load(tap), load(tap + LANES));
                update_max(&best[v], value, index, floats);
            }
            index = add_keys(index, shape.column_index);
            column += shape.column_step;
            column -= shape.wrap && column >= shape.wrap ? shape.wrap - 1 : 0;
        }
        row_index = add_keys(row_index, shape.row_index);
    }
}
