// Max pooling of one block at a time, vectorised along rows, across planes or separably.
#include "cpu/cpu.h"
#include "cpu/kernels/pooling/separable.h"
#include "cpu/kernels/pooling/whole_planes.h"

// Along rows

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

// Across planes. A tile has `planes` keys for each position, and windows are clipped to the input.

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
        rows_to_columns((real *)work->tiles[INPUT_TILE], pitch, (const real *)work->keys, pitch,
                        box_size(&work->input) / planes);
        work->keys = work->tiles[INPUT_TILE];
    }
    // A transpose reads several planes in turn, a pattern that hardware prefetchers miss.
    const view *x = work->plan->job->x;
    int64_t bytes = transposes ? box_size(&work->input) * dtype_size(x->type) : 0;
    scan_planes(work, pitch, corner_of(x, &work->input) + bytes,
                bytes * LANES / box_size(&work->windows), floats);
    for (int which = VALUE_TILE; transposes && which <= INDEX_TILE; which++) {
        columns_to_rows((real *)work->tiles[INPUT_TILE], (real *)work->tiles[which], pitch, pitch,
                        box_size(&work->windows) / planes);
        swap_tiles(work, INPUT_TILE, which);
    }
}

INLINE void pool_block(block *work, bool floats) {
    if (work->plan->lanes == ALONG_ROWS)
        pool_along_rows(work, floats);
    else if (work->plan->lanes == SEPARABLE)
        pool_separably(work, floats);
    else if (work->plan->lanes == WHOLE_PLANES)
        pool_whole_planes(work, read_unpadded(work, work->tiles[INPUT_TILE], true), floats);
    else
        pool_across_planes(work, floats);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread) {
    const pooling_plan *plan = shared_plan;
    const pooling_job *job = plan->job;
    block work = {plan, job->geometry.rows, job->geometry.columns};
    for (int which = 0; which < tiles_per_thread(plan); which++)
        work.tiles[which] =
            (key *)(plan->tiles + (thread * tiles_per_thread(plan) + which) * plan->tile_bytes);
    int64_t first = chunk * plan->chunk_blocks;
    for (int64_t number = first; number < smaller(first + plan->chunk_blocks, plan->block_count);
         number++) {
        open_block(&work, number);
        if (is_float(job->x->type))
            pool_block(&work, true);
        else
            pool_block(&work, false);
        write_keys(&work, job->y, work.tiles[VALUE_TILE]);
        write_keys(&work, job->argmax, work.tiles[INDEX_TILE]);
    }
    finish_streaming();
}

const pooling_kernels KERNEL_TABLE(pooling) = {run_chunk};
