// Moves a block's part of an array to and from tiles.
#pragma once

#include "cpu/kernels/pooling/windows.h"
#include "cpu/pooling_plan.h"
#include "cpu/strided.h"

typedef struct {
    int64_t first[POOLING_DIMS], count[POOLING_DIMS];
} box;

typedef struct {
    const pooling_plan *plan;
    window_axis rows, columns;
    box windows, input;
    key *tiles[POOLING_TILES];
    const key *keys; // the input: in a tile, or the array's own memory
} block;

INLINE int64_t box_size(const box *part) {
    return part->count[PLANE] * part->count[ROW] * part->count[COLUMN];
}

INLINE void find_input(block *work, int axis, window_axis along) {
    int64_t start = window_start(along, work->windows.first[axis]);
    int64_t end = smaller(start + covered_by(along, work->windows.count[axis]), along.size);
    work->input.first[axis] = larger(start, 0);
    work->input.count[axis] = end - larger(start, 0);
}

static void open_block(block *work, int64_t number) {
    const pooling_plan *plan = work->plan;
    for (int axis = POOLING_DIMS - 1; axis >= 0; axis--) {
        int64_t first = number % plan->blocks[axis] * plan->block[axis];
        number /= plan->blocks[axis];
        work->windows.first[axis] = first;
        work->windows.count[axis] = smaller(plan->block[axis], plan->job->y->shape[axis] - first);
    }
    work->input = work->windows;
    if (plan->lanes == TRANSPOSED) {
        work->input.count[ROW] = work->rows.size;
        work->input.count[COLUMN] = work->columns.size;
    } else {
        find_input(work, ROW, work->rows);
        find_input(work, COLUMN, work->columns);
    }
}

INLINE window_shape shape_in_tile(const block *work, int64_t row_pitch, int64_t column_pitch) {
    // Unsigned, as indices may wrap in the padding. Those inside the plane are still exact.
    uint64_t row_index = (uint64_t)work->rows.dilation * (uint64_t)work->columns.size;
    return (window_shape){work->rows.kernel,
                          work->columns.kernel,
                          work->rows.dilation * row_pitch,
                          work->columns.dilation * column_pitch,
                          splat_key((int64_t)row_index),
                          splat_key(work->columns.dilation)};
}

INLINE char *corner_of(const view *array, const box *part) {
    char *corner = array->data;
    for (int axis = 0; axis < POOLING_DIMS; axis++)
        corner += part->first[axis] * array->strides[axis];
    return corner;
}

// A flat view of that box of the array, with its axes in the order of the block's tiles.
static void flatten_box(view *flat, const block *work, const view *array, const box *part) {
    static const int planes_first[] = {PLANE, ROW, COLUMN};
    static const int planes_last[] = {ROW, COLUMN, PLANE};
    view own;
    view_assign(&own, array);
    own.data = corner_of(array, part);
    memcpy(own.shape, part->count, sizeof part->count);
    view_flatten(flat, &own, &own, work->plan->lanes == ACROSS_PLANES ? planes_last : planes_first,
                 3);
}

// The flattened input itself, if it is keys and a vector may run past its end. Otherwise NULL.
INLINE const key *keys_in_place(const block *work, const view *flat) {
    uintptr_t end =
        (uintptr_t)flat->data + (uintptr_t)(flat->shape[0] + POOLING_SLACK) * sizeof(key);
    bool usable = is_own_key(flat->type) && view_is_run(flat) && end % sizeof(key) == 0 &&
                  end <= work->plan->dense_end;
    return usable ? (const key *)flat->data : NULL;
}

INLINE void swap_tiles(block *work, int a, int b) {
    key *first = work->tiles[a];
    work->tiles[a] = work->tiles[b];
    work->tiles[b] = first;
}

// Converts a range of the flattened input to keys.
INLINE void read_keys(key *to, const block *work, const view *flat, int64_t start, int64_t count) {
    const char *raw = dense_stretch(flat, start, count);
    if (!raw) {
        raw = (char *)work->tiles[RAW_TILE];
        gather_bytes((char *)work->tiles[RAW_TILE], flat, start, count);
    }
    to_keys((char *)to, raw, flat->type, count);
}

static void write_keys(const block *work, const view *array, key *keys) {
    int64_t count = box_size(&work->windows);
    view flat;
    flatten_box(&flat, work, array, &work->windows);
    char *raw = (char *)keys;
    if (!is_own_key(array->type)) {
        raw = (char *)work->tiles[RAW_TILE];
        from_keys(raw, array->type, (char *)keys, count);
    }
    if (work->plan->streams && view_is_run(&flat))
        kernels_for(REAL_DTYPE)->tiles->stream(flat.data, raw, count * dtype_size(array->type));
    else
        scatter_bytes(&flat, 0, count, raw);
}
