// Finds the maxima of a vector of windows. Keys and indices travel in lanes, as bits.
#pragma once

#include "core/pooling_job.h"
#include "cpu/kernels/pooling/keys.h"

typedef struct {
    lane value, index;
} running_max;

INLINE lane splat_key(int64_t value) { return (lane)((key)value + (lane_integers){0}); }
INLINE lane add_keys(lane a, lane b) { return from_bits(as_bits(a) + as_bits(b)); }
INLINE lane subtract_keys(lane a, lane b) { return from_bits(as_bits(a) - as_bits(b)); }

INLINE lane lane_numbers(void) {
    lane_integers numbers;
    for (int i = 0; i < LANES; i++)
        numbers[i] = i;
    return (lane)numbers;
}

INLINE void fill_keys(key *to, int64_t count, lane value) {
    for (int64_t i = 0; i < count; i += LANES)
        store(to + i, value);
}

// NaN is the largest.
INLINE mask exceeds(lane a, lane b, bool floats) {
    return floats ? both(negated(less_equal(a, b)), equal(b, b)) : greater_as_integers(a, b);
}

// The first maximum wins.
INLINE void update_max(running_max *best, lane value, lane index, bool floats) {
    mask wins = exceeds(value, best->value, floats);
    best->value = where(wins, value, best->value);
    best->index = where(wins, index, best->index);
}

// The same for two that come in any order.
INLINE running_max merge_maxima(running_max a, running_max b, bool floats) {
    mask wins =
        either(exceeds(b.value, a.value, floats), both(negated(exceeds(a.value, b.value, floats)),
                                                       greater_as_integers(a.index, b.index)));
    return (running_max){where(wins, b.value, a.value), where(wins, b.index, a.index)};
}

enum { UNROLLED_VECTORS = 4 }; // they share the overhead of the loops over a window

INLINE int64_t tap_count(taps inside, int64_t dilation) {
    return dilation == 1 ? inside.end - inside.first
                         : divide_up(inside.end - inside.first, dilation);
}

// A window's elements in a tile, and how far apart they are there and in their plane.
typedef struct {
    int64_t rows, columns;
    int64_t row_step, column_step;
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
        }
        row_index = add_keys(row_index, shape.row_index);
    }
}
