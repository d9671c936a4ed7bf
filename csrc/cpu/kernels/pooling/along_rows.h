// Max pooling in which a vector holds neighbouring windows of a row, in a padded tile.
#pragma once

#include "cpu/kernels/pooling/blocks.h"
#include "cpu/kernels/pooling/windows.h"

// Reads the block into a tile padded with the lowest key. A fill may overrun into the next write.
static void read_padded(block *work, int64_t pitch) {
    const view *x = work->plan->job->x;
    lane lowest = splat_key(lowest_key(x->type));
    int64_t width = work->input.count[COLUMN];
    int64_t above = work->input.first[ROW] - window_start(work->rows, work->windows.first[ROW]);
    int64_t left =
        work->input.first[COLUMN] - window_start(work->columns, work->windows.first[COLUMN]);
    view flat;
    flatten_box(&flat, work, x, &work->input);
    key *to = work->tiles[INPUT_TILE];
    key *end = to + covered_by(work->rows, work->windows.count[ROW]) * pitch;
    work->keys = end - to == box_size(&work->input) ? keys_in_place(work, &flat) : NULL;
    if (work->keys)
        return;
    work->keys = to;
    fill_keys(to, above * pitch + left, lowest);
    to += above * pitch + left;
    if (pitch == width) {
        read_keys(to, work, &flat, 0, box_size(&work->input));
        to += box_size(&work->input);
    }
    for (int64_t row = 0; pitch != width && row < work->input.count[ROW]; row++, to += pitch) {
        read_keys(to, work, &flat, row * width, width);
        fill_keys(to + width, smaller(pitch - width, end - to - width), lowest);
    }
    fill_keys(to, end - to, lowest);
}

// How far into its window, along one axis, the first element that is not padding lies.
INLINE int64_t padding_in(window_axis axis, int64_t window) {
    return taps_of(axis, window).first - window_start(axis, window);
}

// `kernel` is the size of a common window, or 0. `stride` is between windows in the tile.
INLINE void scan_rows(const block *work, int64_t pitch, window_shape shape, bool floats, int kernel,
                      int stride) {
    const view *x = work->plan->job->x;
    window_axis rows = work->rows;
    window_axis columns = work->columns;
    if (kernel) {
        shape.rows = shape.columns = kernel;
        shape.column_step = 1;
    }
    int64_t first = work->windows.first[COLUMN];
    int64_t count = work->windows.count[COLUMN];
    key *paddings = work->tiles[RAW_TILE];
    fill_keys(paddings, count, K(0));
    for (int64_t j = 0; j < count && window_start(columns, first + j) < 0; j++)
        paddings[j] = (key)padding_in(columns, first + j);
    lane_integers lane_starts;
    for (int i = 0; i < LANES; i++)
        lane_starts[i] = (key)window_start(columns, first + i);

    // Prefetches the next block behind this one's comparisons.
    const char *ahead = corner_of(x, &work->input) + work->input.count[ROW] * x->strides[ROW];
    int64_t ahead_step = smaller(rows.stride * columns.stride * LANES * dtype_size(x->type), 512);
    lane lowest = splat_key(lowest_key(x->type));
    key *values = work->tiles[VALUE_TILE];
    key *indices = work->tiles[INDEX_TILE];
    const key *tile = work->keys;
    int64_t end = work->windows.first[ROW] + work->windows.count[ROW];
    for (int64_t window = work->windows.first[ROW]; window < end; window++) {
        lane padding_above = splat_key(padding_in(rows, window) * columns.size);
        lane corner =
            add_keys(splat_key(window_start(rows, window) * columns.size), (lane)lane_starts);
        for (int64_t j = 0; j < count; j += LANES) {
            for (int64_t line = 0; line < ahead_step; line += 64)
                __builtin_prefetch(ahead + line);
            ahead += ahead_step;
            lane padding = add_keys(padding_above, load(paddings + j));
            running_max best = {lowest, stride == 2 ? reorder_evens(padding) : padding};
            scan_windows(&best, 1, tile + j * stride, stride, shape, floats);
            store(values + j, stride == 2 ? reorder_evens(best.value) : best.value);
            store(indices + j,
                  add_keys(corner, stride == 2 ? reorder_evens(best.index) : best.index));
            corner = add_keys(corner, splat_key(LANES * columns.stride));
        }
        tile += rows.stride * pitch;
        values += count;
        indices += count;
    }
}

INLINE void pool_along_rows(block *work, bool floats) {
    window_axis columns = work->columns;
    int64_t pitch = covered_by(columns, work->windows.count[COLUMN]);
    read_padded(work, pitch);
    window_shape shape = shape_in_tile(work, pitch, 1);
    int64_t square =
        work->rows.kernel == columns.kernel && columns.dilation == 1 ? columns.kernel : 0;
    if (columns.stride == 2 && square == 2) {
        scan_rows(work, pitch, shape, floats, 2, 2);
    } else if (columns.stride == 2 && square == 3) {
        scan_rows(work, pitch, shape, floats, 3, 2);
    } else if (columns.stride == 2) {
        scan_rows(work, pitch, shape, floats, 0, 2);
    } else {
        scan_rows(work, pitch, shape, floats, 0, 1);
    }
}
