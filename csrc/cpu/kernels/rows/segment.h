// One segment of one panel, which is what a schedule measures or emits at a time.
#pragma once

#include "cpu/kernels/rows/finish.h"
#include "cpu/kernels/rows/softcap.h"
#include "cpu/kernels/rows/strip_emit.h"
#include "cpu/kernels/rows/strip_sums.h"

typedef struct {
    const row_plan *plan;
    panel *rows;
    int thread;
    int64_t first, classes;
    // The segment has all classes, and what was loaded for measuring is still there to emit.
    bool whole;
    real own_max; // what its saved exponentials were taken against, unless it is whole
} segment;

static segment segment_of(const row_plan *plan, panel *rows, int thread, int64_t number) {
    int64_t first = number * plan->segment_classes;
    return (segment){plan,
                     rows,
                     thread,
                     first,
                     smaller(plan->segment_classes, plan->classes - first),
                     plan->segment_classes == plan->job->rules.classes && !plan->job->given.data &&
                         !plan->job->measured.data};
}

// The index of a row's label within the segment, or -1.
INLINE int64_t label_within(const segment *piece, int64_t row) {
    return index_among(piece->rows->labels.class[row], piece->plan->job->first_class + piece->first,
                       piece->classes);
}

// Without a branch, for a whole row. An ignored row is all 0 and a bad one all NaN, whichever class
// stands in for its label.
INLINE int64_t label_or_first(const panel *rows, int64_t row) {
    return larger(rows->labels.class[row], 0);
}

INLINE strip start_strip(const segment *piece) {
    const row_job *job = piece->plan->job;
    const real *weights = piece->plan->weights;
    return (strip){.weights = weights ? weights + job->first_class + piece->first : NULL,
                   .classes = piece->classes,
                   .pitch = piece->plan->pitch,
                   .smooth = smoothing_of(job),
                   .options = OPTIONS_OF_JOB,
                   .plain_target = !weights && job->smoothing == 0};
}

INLINE int64_t row_start(const segment *piece, int64_t row) {
    return (piece->rows->first + row) * piece->plan->classes + piece->first;
}

INLINE real *reals_in_place(const view *array, int64_t start, int64_t count) {
    char *own = array->type == REAL_DTYPE ? dense_stretch(array, start, count) : NULL;
    return (uintptr_t)own % sizeof(real) ? NULL : (real *)own;
}

// Where the segment of that many rows lies, if they are reals at even steps.
INLINE row_block rows_in_place(const segment *piece, const class_operand *operand, int64_t first,
                               int64_t count) {
    const view *starts = &operand->rows;
    int last = starts->ndim - 1;
    if (starts->type != REAL_DTYPE || starts->swapped || operand->class_stride != sizeof(real) ||
        (last && first % starts->shape[last] + count > starts->shape[last]))
        return (row_block){NULL};
    int64_t step = starts->strides[last];
    char *start = last ? view_element(starts, first) : starts->data + first * step;
    if (((uintptr_t)start | (uintptr_t)step) % sizeof(real))
        return (row_block){NULL};
    return (row_block){(real *)start + piece->first, step / (int64_t)sizeof(real)};
}

// An ignored row has no loss or gradient, but may still have a softmax.
INLINE bool skips_ignored_rows(const row_job *job) {
    return row_op_has(job->op, EMITS_GRADIENT) || !(job->emitted || job->measured.data);
}

// Measures for an op that READS_ONLY_LABEL, under either schedule.
static void pick_labels(const segment *piece, panel_stats *stats) {
    const class_operand *x = &piece->plan->x;
    bool is_real = x->rows.type == REAL_DTYPE && !x->rows.swapped;
    clear_stats(stats, piece->rows);
    for (int64_t row = 0; row < piece->rows->count; row++) {
        int64_t label = label_within(piece, row);
        if (label < 0)
            continue;
        const char *element = view_element(&x->rows, piece->rows->first + row) +
                              (piece->first + label) * x->class_stride;
        real *picked = &stats->field[STAT_picked][row];
        if (is_real)
            memcpy(picked, element, sizeof(real));
        else
            *picked = (real)element_value(element, x->rows.type, x->rows.swapped);
    }
}
