// The first pass: each row's maximum. Beside NaN it may be too small, but that spoils the row
// anyway.
#pragma once

#include "cpu/kernels/rows/strips.h"

INLINE void raise_to_step(lane max[], const real *x, int vectors, bool inner) {
    int rows = row_vectors(inner);
    lane step[STRIP_VECTORS]; // apart, so that the steps do not wait for each other
    FOR_VECTORS(vectors)
    step[v % rows] = v < rows ? load(x + v * LANES) : at_least(load(x + v * LANES), step[v % rows]);
    FOR_VECTORS(rows) max[v] = at_least(max[v], step[v]);
}

// Raises the maxima of a strip's rows to `found`, and to its classes from `at` on.
INLINE void raise_to_strip(per_row max, int64_t row, lane found[], const real *x, int64_t at,
                           int64_t length, bool inner) {
    int vectors = step_vectors(inner);
    for (; at + vectors * LANES <= length; at += vectors * LANES)
        raise_to_step(found, x + at, vectors, inner);
    for (; inner && at < length; at += LANES)
        raise_to_step(found, x + smaller(at, length - LANES), 1, inner);
    FOR_VECTORS(row_vectors(inner))
    set_value_of_rows(
        max, row, v, inner,
        at_least(value_of_rows(max, row, v, inner), inner ? splat(max_lanes(found[v])) : found[v]));
}

INLINE void raise_to_strips(per_row max, const strips all, strip_array array, bool inner) {
    for (int64_t number = 0; number < all.count; number++) {
        lane found[STRIP_VECTORS];
        FOR_VECTORS(STRIP_VECTORS) found[v] = K(-INFINITY);
        if (!inner || !is_skipped(&all, number))
            raise_to_strip(max, number * (inner ? 1 : STRIP_ROWS), found,
                           array.first + number * array.step, 0, all.length, inner);
    }
}
