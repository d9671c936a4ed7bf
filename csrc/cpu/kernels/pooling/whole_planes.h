// Global pooling: each plane is one window. Lanes run along a plane as if it were one row, so
// memory is read in order, and only the lanes' maxima are transposed.
#pragma once

#include "cpu/kernels/pooling/blocks.h"
#include "cpu/kernels/transpose.h"

// The next few planes are prefetched, or later ones if a plane has fewer keys than this.
enum { LEAST_PREFETCHED_KEYS = 256 };

// A plane's last vector overlaps the one before it.
INLINE void scan_whole_planes(running_max found[UNROLLED_VECTORS], const key *const planes[],
                              int64_t size, bool floats) {
    UNROLL
    for (int v = 0; v < UNROLLED_VECTORS; v++)
        found[v] = (running_max){load(planes[v]), lane_numbers()};
    for (int64_t done = LANES; done < size; done += LANES) {
        UNROLL
        for (int line = 0; line < UNROLLED_VECTORS * VECTOR_BYTES; line += 64)
            __builtin_prefetch(
                (const char *)(planes[0] + larger(size, LEAST_PREFETCHED_KEYS) * UNROLLED_VECTORS +
                               done * UNROLLED_VECTORS) +
                line);
        int64_t at = smaller(done, size - LANES);
        lane index = add_keys(splat_key(at), lane_numbers());
        UNROLL
        for (int v = 0; v < UNROLLED_VECTORS; v++)
            update_max(&found[v], load(planes[v] + at), index, floats);
    }
}

INLINE running_max merge_lanes_of_each(const running_max found[LANES], bool floats) {
    enum { WIDTH = sizeof(running_max) / sizeof(real) };
    lane values[LANES];
    lane indices[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += GROUP_LANES) {
        load_square(values + i, (const real *)&found->value + i, WIDTH);
        load_square(indices + i, (const real *)&found->index + i, WIDTH);
    }
    running_max best = {values[0], indices[0]};
    UNROLL
    for (int i = 1; i < LANES; i++)
        best = merge_maxima(best, (running_max){values[i], indices[i]}, floats);
    return best;
}

INLINE void pool_whole_planes(const block *work, const key *keys, bool floats) {
    int64_t size = work->rows.size * work->columns.size;
    int64_t count = work->input.count[PLANE];
    running_max found[LANES + UNROLLED_VECTORS] = {0}; // there may be fewer lanes
    for (int64_t first = 0; first < count; first += LANES) {
        for (int p = 0; p < LANES && first + p < count; p += UNROLLED_VECTORS) {
            const key *planes[UNROLLED_VECTORS];
            UNROLL
            for (int v = 0; v < UNROLLED_VECTORS; v++)
                planes[v] = keys + smaller(first + p + v, count - 1) * size;
            scan_whole_planes(found + p, planes, size, floats);
        }
        running_max best = merge_lanes_of_each(found, floats);
        store(work->tiles[VALUE_TILE] + first, best.value);
        store(work->tiles[INDEX_TILE] + first, best.index);
    }
}
