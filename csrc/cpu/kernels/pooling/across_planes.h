// Max pooling in which a vector holds one window of neighbouring planes. A tile has `planes` keys
// for each position, and windows are clipped to the input.
#pragma once

#include "cpu/kernels/pooling/blocks.h"
#include "cpu/kernels/pooling/windows.h"
#include "cpu/kernels/transpose.h"

INLINE void scan_vectors(key *values, key *indices, int vectors, const key *window,
                         window_shape shape, running_max corner, bool floats) {
    running_max best[UNROLLED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        best[v] = (running_max){corner.value, K(0)};
    scan_windows(best, vectors, window, 1, shape, floats);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        store(values + v * LANES, best[v].value);
        store(indices + v * LANES, add_keys(corner.index, best[v].index));
    }
}

INLINE const char *prefetch_bytes(const char *from, int64_t bytes) {
    for (int64_t line = 0; line < bytes; line += CACHE_LINE)
        __builtin_prefetch(from + line, 0, 2);
    return from + bytes;
}

// It prefetches that many bytes from `ahead` for each vector of windows.
INLINE void scan_planes(const block *work, int64_t planes, const char *ahead, int64_t bytes,
                        bool floats) {
    int64_t row_pitch = work->input.count[COLUMN] * planes;
    window_shape shape = shape_in_tile(work, row_pitch, planes);
    running_max corner = {splat_key(lowest_key(work->plan->job->x->type))};
    key *values = work->tiles[VALUE_TILE];
    key *indices = work->tiles[INDEX_TILE];
    for (int64_t i = 0; i < work->windows.count[ROW]; i++) {
        taps down = taps_of(work->rows, work->windows.first[ROW] + i);
        shape.rows = tap_count(down, work->rows.dilation);
        const key *row = work->keys + (down.first - work->input.first[ROW]) * row_pitch;
        for (int64_t j = 0; j < work->windows.count[COLUMN]; j++) {
            taps across = taps_of(work->columns, work->windows.first[COLUMN] + j);
            shape.columns = tap_count(across, work->columns.dilation);
            const key *window = row + (across.first - work->input.first[COLUMN]) * planes;
            corner.index = splat_key(down.first * work->columns.size + across.first);
            int64_t p = 0;
            for (; p + UNROLLED_VECTORS * LANES <= planes; p += UNROLLED_VECTORS * LANES) {
                ahead = prefetch_bytes(ahead, bytes * UNROLLED_VECTORS);
                scan_vectors(values + p, indices + p, UNROLLED_VECTORS, window + p, shape, corner,
                             floats);
            }
            for (; p < planes; p += LANES) {
                ahead = prefetch_bytes(ahead, bytes);
                scan_vectors(values + p, indices + p, 1, window + p, shape, corner, floats);
            }
            values += planes;
            indices += planes;
        }
    }
}

static const key *read_unpadded(const block *work, key *tile, bool allow_in_place) {
    view flat;
    flatten_box(&flat, work, work->plan->job->x, &work->input);
    if (allow_in_place && keys_in_place(work, &flat))
        return keys_in_place(work, &flat);
    int64_t size = box_size(&work->input);
    int64_t run = flat.shape[flat.ndim - 1] >= 64 ? flat.shape[flat.ndim - 1] : size;
    for (int64_t done = 0; done < size; done += run)
        read_keys(tile + done, work, &flat, done, run);
    return tile;
}

INLINE void pool_across_planes(block *work, bool floats) {
    int64_t planes = work->input.count[PLANE];
    bool transposes = work->plan->lanes == TRANSPOSED;
    int64_t pitch = transposes ? round_up(planes, LANES) : planes;
    work->keys =
        read_unpadded(work, work->tiles[transposes ? VALUE_TILE : INPUT_TILE], pitch == planes);
    if (transposes) {
        int64_t width = box_size(&work->input) / planes;
        rows_to_columns((real *)work->tiles[INPUT_TILE], pitch, (const real *)work->keys, pitch,
                        width, false);
        work->keys = work->tiles[INPUT_TILE];
    }
    // Both ways read several runs in turn, a pattern that hardware prefetchers miss. The next block
    // follows this one, unless channels-last planes are cut up.
    const view *x = work->plan->job->x;
    bool is_followed = transposes || planes == x->shape[PLANE];
    int64_t bytes = is_followed ? box_size(&work->input) * dtype_size(x->type) : 0;
    scan_planes(work, pitch, corner_of(x, &work->input) + bytes,
                bytes * LANES / box_size(&work->windows), floats);
    for (int which = VALUE_TILE; transposes && which <= INDEX_TILE; which++) {
        columns_to_rows((real *)work->tiles[INPUT_TILE], (real *)work->tiles[which], pitch, pitch,
                        box_size(&work->windows) / planes, false);
        swap_tiles(work, INPUT_TILE, which);
    }
}
