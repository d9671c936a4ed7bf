// Pools a row of windows in two steps, so that a window costs its height plus its width. First each
// input column is reduced to its maximum within the windows' rows, and then those are pooled.
#pragma once

#include "cpu/kernels/pooling/blocks.h"
#include "cpu/kernels/transpose.h"

// More rows at once would be more streams than the hardware prefetches.
enum { ROWS_AT_ONCE = 16 };

// Each column's maximum and its index in the plane, from the first window's first column on.
typedef struct {
    key *values, *indices;
} column_maxima;

// Some rows of the block's input columns: the array's own memory if it is keys, or else a tile.
static const key *fetch_rows(const block *work, const box *rows, window_shape *shape) {
    const view *x = work->plan->job->x;
    int64_t width = rows->count[COLUMN];
    int64_t step =
        shape->rows > 1 ? work->rows.dilation * x->strides[ROW] : 0; // or it may overflow
    view row;
    row.data = corner_of(x, rows);
    row.type = x->type;
    row.swapped = x->swapped;
    row.ndim = 1;
    row.shape[0] = width;
    row.strides[0] = x->strides[COLUMN];
    const key *own = keys_in_place(work, &row);
    row.data += (shape->rows - 1) * step;
    if (own && keys_in_place(work, &row)) {
        shape->row_step = step / (int64_t)sizeof(key);
        return own;
    }
    shape->rows = smaller(shape->rows, work->plan->tile_keys / width);
    shape->row_step = width;
    for (int64_t i = 0; i < shape->rows; i++) {
        row.data = corner_of(x, rows) + i * step;
        read_keys(work->tiles[INPUT_TILE] + i * width, work, &row, 0, width);
    }
    return work->tiles[INPUT_TILE];
}

INLINE void scan_columns(column_maxima found, const key *rows, window_shape shape, int64_t column,
                         int vectors, lane corner, lane lowest, bool is_first, int64_t ahead,
                         bool floats) {
    running_max best[UNROLLED_VECTORS];
    lane corners[UNROLLED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        int64_t at = column + v * LANES;
        corners[v] = add_keys(corner, splat_key(at));
        best[v] = is_first ? (running_max){lowest, K(0)}
                           : (running_max){load(found.values + at),
                                           subtract_keys(load(found.indices + at), corners[v])};
    }
    for (int64_t i = 0; i < shape.rows; i++) {
        UNROLL
        for (int line = 0; line < vectors * VECTOR_BYTES; line += 64)
            __builtin_prefetch((const char *)(rows + column + i * shape.row_step) + ahead + line);
    }
    scan_windows(best, vectors, rows + column, 1, shape, floats);
    UNROLL
    for (int v = 0; v < vectors; v++) {
        store(found.values + column + v * LANES, best[v].value);
        store(found.indices + column + v * LANES, add_keys(corners[v], best[v].index));
    }
}

// `found` starts at the first column that is not padding.
INLINE void reduce_columns(const block *work, column_maxima found, int64_t plane, int64_t window,
                           bool floats) {
    taps down = taps_of(work->rows, window);
    box rows = work->input;
    rows.first[PLANE] = plane;
    lane lowest = splat_key(lowest_key(work->plan->job->x->type));
    window_shape shape = shape_in_tile(work, 0, 0);
    shape.columns = 1;
    for (int64_t done = 0, all = tap_count(down, work->rows.dilation); done < all;
         done += shape.rows) {
        rows.first[ROW] = down.first + done * work->rows.dilation;
        shape.rows = smaller(all - done, ROWS_AT_ONCE);
        const key *keys = fetch_rows(work, &rows, &shape);
        lane corner = add_keys(splat_key(rows.first[ROW] * work->columns.size + rows.first[COLUMN]),
                               lane_numbers());
        // The next window's rows, which hardware prefetchers would only fetch on demand.
        int64_t ahead = larger(4096, smaller(work->rows.stride, ROWS_AT_ONCE) * shape.row_step *
                                         (int64_t)sizeof(key));
        int64_t c = 0;
        for (; c + (UNROLLED_VECTORS - 1) * LANES < rows.count[COLUMN];
             c += UNROLLED_VECTORS * LANES)
            scan_columns(found, keys, shape, c, UNROLLED_VECTORS, corner, lowest, done == 0, ahead,
                         floats);
        for (; c + LANES < rows.count[COLUMN]; c += 2 * LANES)
            scan_columns(found, keys, shape, c, 2, corner, lowest, done == 0, ahead, floats);
        if (c < rows.count[COLUMN])
            scan_columns(found, keys, shape, c, 1, corner, lowest, done == 0, ahead, floats);
    }
}

INLINE running_max maxima_at(column_maxima found, int64_t at) {
    return (running_max){load(found.values + at), load(found.indices + at)};
}

INLINE lane every_nth(const key *from, int64_t stride) {
    lane_integers taken;
    UNROLL
    for (int i = 0; i < LANES; i++)
        taken[i] = from[i * stride];
    return (lane)taken;
}

// A vector of neighbouring windows. `stride` is 1 as a constant, or else the windows'.
INLINE running_max pool_neighbours(column_maxima found, window_axis columns, int64_t at,
                                   int64_t stride, bool gathers, bool floats) {
    running_max best = {K(0), K(0)};
    for (int64_t j = 0; j < columns.kernel; j++, at += columns.dilation) {
        running_max next = !gathers ? maxima_at(found, at)
                                    : (running_max){every_nth(found.values + at, stride),
                                                    every_nth(found.indices + at, stride)};
        best = j ? merge_maxima(best, next, floats) : next;
    }
    return best;
}

// The same for undilated windows at any stride, which a transpose gathers a few columns at a time.
INLINE running_max pool_by_squares(column_maxima found, window_axis columns, int64_t at,
                                   bool floats) {
    running_max best = {K(0), K(0)};
    for (int64_t j = 0; j < columns.kernel; j += GROUP_LANES) {
        lane values[GROUP_LANES];
        lane indices[GROUP_LANES];
        load_square(values, (const real *)(found.values + at + j), columns.stride);
        load_square(indices, (const real *)(found.indices + at + j), columns.stride);
        UNROLL
        for (int i = 0; i < GROUP_LANES; i++) {
            running_max next = {values[i], indices[i]};
            if (j + i < columns.kernel)
                best = i || j ? merge_maxima(best, next, floats) : next;
        }
    }
    return best;
}

// One undilated window of a vector's width at least, in every lane.
INLINE running_max pool_wide_window(column_maxima found, int64_t at, int64_t kernel, bool floats) {
    running_max best = maxima_at(found, at + kernel - LANES);
    for (int64_t j = 0; j < kernel - LANES; j += LANES)
        best = merge_maxima(best, maxima_at(found, at + j), floats);
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        best = merge_maxima(
            best, (running_max){butterfly(best.value, distance), butterfly(best.index, distance)},
            floats);
    return best;
}

// A store may overrun into the next row's.
INLINE void pool_maxima(column_maxima found, window_axis columns, int64_t count, column_maxima to,
                        bool floats) {
    bool one_by_one = columns.dilation == 1 && columns.kernel >= LANES &&
                      (count < LANES / 2 || (columns.stride > 1 && columns.kernel >= 4 * LANES));
    for (int64_t j = 0; j < count; j += one_by_one ? 1 : LANES) {
        int64_t at = j * columns.stride;
        running_max best = one_by_one ? pool_wide_window(found, at, columns.kernel, floats)
                           : columns.stride == 1
                               ? pool_neighbours(found, columns, at, 1, false, floats)
                           : columns.dilation == 1
                               ? pool_by_squares(found, columns, at, floats)
                               : pool_neighbours(found, columns, at, columns.stride, true, floats);
        store(to.values + j, best.value);
        store(to.indices + j, best.index);
    }
}

INLINE void pool_separably(const block *work, bool floats) {
    int64_t count = work->windows.count[COLUMN];
    int64_t left =
        work->input.first[COLUMN] - window_start(work->columns, work->windows.first[COLUMN]);
    int64_t end = left + work->input.count[COLUMN];
    int64_t right = covered_by(work->columns, count) - end;
    // Padding loses every tie, by its index.
    running_max padding = {splat_key(lowest_key(work->plan->job->x->type)), splat_key(INT32_MAX)};
    column_maxima found = {work->tiles[COLUMN_VALUE_TILE], work->tiles[COLUMN_INDEX_TILE]};
    column_maxima to = {work->tiles[VALUE_TILE], work->tiles[INDEX_TILE]};
    fill_keys(found.values, left, padding.value);
    fill_keys(found.indices, left, padding.index);
    for (int64_t p = 0; p < work->windows.count[PLANE]; p++) {
        for (int64_t i = 0; i < work->windows.count[ROW]; i++) {
            reduce_columns(work, (column_maxima){found.values + left, found.indices + left},
                           work->windows.first[PLANE] + p, work->windows.first[ROW] + i, floats);
            fill_keys(found.values + end, right, padding.value);
            fill_keys(found.indices + end, right, padding.index);
            pool_maxima(found, work->columns, count, to, floats);
            to = (column_maxima){to.values + count, to.indices + count};
        }
    }
}
