// Where a segment of an operand lies, and how it gets into strips and back.
#pragma once

#include "cpu/kernels/rows/strips.h"
#include "cpu/kernels/transpose.h"

// One segment of one panel, on one thread.
typedef struct {
    const row_plan *plan;
    panel *rows;
    int thread;
    int64_t first, classes;
} segment;

INLINE int64_t rows_in_strip(const row_plan *plan) { return plan->is_inner ? 1 : STRIP_ROWS; }

INLINE strip_array strips_of_tile(const segment *piece, int which) {
    const row_plan *plan = piece->plan;
    int64_t skipped = plan->is_resident ? piece->first * rows_in_strip(plan) : 0;
    return (strip_array){(real *)tile_of(plan, piece->thread, which) + skipped, plan->tile_step};
}

INLINE real *as_aligned_reals(const view *array, char *address) {
    bool fits =
        array->type == REAL_DTYPE && !array->swapped && (uintptr_t)address % sizeof(real) == 0;
    return fits ? (real *)address : NULL;
}

INLINE char *start_of_row(const class_operand *operand, int64_t row) {
    const view *starts = &operand->rows;
    return starts->ndim > 1 ? view_element(starts, row) : starts->data + row * starts->strides[0];
}

// An inner reduction uses rows of reals where they lie, if that is at even steps.
static inline strip_array rows_in_place(const class_operand *operand, int64_t first,
                                        int64_t count) {
    const view *starts = &operand->rows;
    int last = starts->ndim - 1;
    int64_t step = starts->strides[last];
    if (operand->class_stride != sizeof(real) || step % (int64_t)sizeof(real) ||
        (last && first % starts->shape[last] + count > starts->shape[last]))
        return (strip_array){NULL};
    return (strip_array){as_aligned_reals(starts, start_of_row(operand, first)),
                         step / (int64_t)sizeof(real)};
}

// Otherwise they are copied to a tile or, without `loads`, from it. A panel of several such rows
// has one segment.
static void move_rows(const segment *piece, int which, real *tile, bool loads) {
    const row_plan *plan = piece->plan;
    const view *array = &plan->operands[which].whole;
    int64_t start = piece->rows->first * plan->classes + piece->first;
    int64_t size = piece->rows->count * piece->classes;
    if (loads)
        read_reals(plan->kernels, (char *)tile, array, start, size);
    else
        write_reals(plan->kernels, array, start, size, (char *)tile);
}

// An outer reduction transposes short rows, or else takes a line of neighbouring rows for each
// class.

static void move_lines(const segment *piece, int which, real *tile, bool loads) {
    const row_plan *plan = piece->plan;
    const class_operand *operand = &plan->operands[which];
    const panel *rows = piece->rows;
    view line;
    view_assign(&line, &operand->rows);
    char *streamed = plan->streams && line.type == REAL_DTYPE
                         ? dense_stretch(&line, rows->first, rows->count)
                         : NULL;
    for (int64_t c = piece->first; c < piece->first + piece->classes;
         c++, tile += rows->padded_count) {
        line.data = operand->rows.data + c * operand->class_stride;
        if (loads)
            read_reals(plan->kernels, (char *)tile, &line, rows->first, rows->count);
        else if (streamed)
            plan->kernels->tiles->stream(streamed + c * operand->class_stride, (char *)tile,
                                         rows->count * (int64_t)sizeof(real));
        else
            write_reals(plan->kernels, &line, rows->first, rows->count, (char *)tile);
    }
}

static void move_staged(const segment *piece, int which, bool loads) {
    (is_transposed(piece->plan, which) ? move_rows : move_lines)(
        piece, which, tile_of(piece->plan, piece->thread, STAGING_TILE), loads);
}

// Whole strips of reals, in the operand itself or in the staging tile.
typedef struct {
    strip_array strips;
    int64_t pitch; // as in `strips`
    bool is_staged;
} outer_array;

// Lines are written one after another, and a row narrower than a group with a little of the next.
// So both of those go through the tile.
static outer_array locate_outer(const segment *piece, int which, bool loads) {
    const class_operand *operand = &piece->plan->operands[which];
    const panel *rows = piece->rows;
    bool transposes = is_transposed(piece->plan, which);
    int64_t classes = piece->classes;
    char *own = NULL;
    if (transposes && (loads || classes >= GROUP_LANES))
        own = dense_stretch(&operand->whole, rows->first * classes, rows->count * classes);
    else if (!transposes && loads && operand->class_stride % (int64_t)sizeof(real) == 0 &&
             operand->class_stride != sizeof(real))
        own = dense_stretch(&operand->rows, rows->first, rows->count);
    real *first =
        own && rows->count == rows->padded_count
            ? as_aligned_reals(&operand->whole, own + piece->first * operand->class_stride)
            : NULL;
    int64_t pitch = transposes ? 1
                    : first    ? operand->class_stride / (int64_t)sizeof(real)
                               : rows->padded_count;
    if (loads && !first)
        move_staged(piece, which, true);
    return (outer_array){{first ? first : tile_of(piece->plan, piece->thread, STAGING_TILE),
                          STRIP_ROWS * (transposes ? classes : 1)},
                         pitch,
                         !first};
}

static void load_operand(const segment *piece, int which, strip_array tile) {
    if (piece->plan->is_inner) {
        move_rows(piece, which, tile.first, true);
        return;
    }
    outer_array from = locate_outer(piece, which, true);
    int64_t count = piece->rows->padded_count / STRIP_ROWS;
    int64_t classes = piece->classes;
    for (int64_t number = 0; from.pitch == 1 && number < count; number++)
        rows_to_columns(tile.first + number * tile.step, STRIP_ROWS,
                        from.strips.first + number * from.strips.step, STRIP_ROWS, classes,
                        number + 1 < count);
    for (int64_t c = 0; from.pitch != 1 && c < classes; c++)
        for (int64_t number = 0; number < count; number++)
            memcpy(tile.first + number * tile.step + c * STRIP_ROWS,
                   from.strips.first + c * from.pitch + number * STRIP_ROWS,
                   STRIP_ROWS * sizeof(real));
}

// A harmless address, which saves the loops a branch.
INLINE prefetch_range no_prefetching(const segment *piece) {
    return (prefetch_range){(const char *)piece->rows};
}

// Where the segment lies in an operand, but that many rows and classes on.
static inline prefetch_range memory_of(const segment *piece, int which, int64_t rows,
                                       int64_t classes) {
    const row_plan *plan = piece->plan;
    const class_operand *operand = &plan->operands[which];
    if (!operand->present)
        return no_prefetching(piece);
    int64_t size = dtype_size(operand->rows.type);
    int64_t row_stride = operand->rows.strides[operand->rows.ndim - 1];
    const char *first = start_of_row(operand, piece->rows->first) + rows * row_stride +
                        (piece->first + classes) * operand->class_stride;
    if (operand->class_stride == size)
        return (prefetch_range){first + 2 * PREFETCH_BYTES, row_stride * rows_in_strip(plan),
                                size * STRIP_ROWS};
    if (row_stride == size && !plan->is_inner && !(which == EMITTED && plan->streams))
        return (prefetch_range){first, size * STRIP_ROWS, operand->class_stride};
    return no_prefetching(piece);
}
