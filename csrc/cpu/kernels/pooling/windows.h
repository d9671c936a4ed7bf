// Finds the maxima of a vector of windows. Keys and indices travel in lanes, as bits.
#pragma once

#include "cpu/kernels/pooling/keys.h"

typedef struct {
    lane value, index;
} leader;

INLINE lane splat_key(int64_t value) { return (lane)((key)value + (lane_integers){0}); }
INLINE lane add_keys(lane a, lane b) { return from_bits(as_bits(a) + as_bits(b)); }

// The first maximum wins, and NaN is the largest.
INLINE void challenge(leader *best, lane value, lane index, bool floats) {
    mask wins = floats ? both(exceeds(value, best->value), equal(best->value, best->value))
                       : greater_as_integers(value, best->value);
    best->value = where(wins, value, best->value);
    best->index = where(wins, index, best->index);
}

// A vector of keys that lie `stride` apart. For a stride of 2 its lanes are as even_lanes has them.
INLINE lane load_every(const key *from, int64_t stride) {
    if (stride == 1)
        return load(from);
    if (stride == 2)
        return even_lanes(load(from), load(from + LANES));
    lane_integers gathered;
    UNROLL
    for (int i = 0; i < LANES; i++)
        gathered[i] = from[i * stride];
    return (lane)gathered;
}

// A window's elements in a tile, and how far apart they are there and in their plane.
typedef struct {
    int64_t rows, columns;
    int64_t row_step, column_step;
    lane row_index, column_index;
} window_shape;

// `start` is a value to beat and its index; indices count from the window's first element.
INLINE leader scan_window(const key *window, int64_t stride, window_shape shape, leader start,
                          bool floats) {
    leader best = start;
    lane row_index = K(0);
#pragma GCC unroll 3
    for (int64_t i = 0; i < shape.rows; i++) {
        lane index = row_index;
#pragma GCC unroll 3
        for (int64_t j = 0; j < shape.columns; j++) {
            const key *tap = window + i * shape.row_step + j * shape.column_step;
            challenge(&best, load_every(tap, stride), index, floats);
            index = add_keys(index, shape.column_index);
        }
        row_index = add_keys(row_index, shape.row_index);
    }
    return best;
}
