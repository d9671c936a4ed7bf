// The class at each row's label: its logit is picked for `finish`, which also gives its gradient.
#pragma once

#include "cpu/kernels/rows/operands.h"

// The index of a row's label within the segment, or -1.
INLINE int64_t label_within(const segment *piece, int64_t row) {
    return index_among(piece->rows->labels.class[row], piece->plan->job->first_class + piece->first,
                       piece->classes);
}

INLINE bool has_all_classes(const segment *piece) {
    return piece->classes == piece->plan->job->rules.classes;
}

// The same as reals, which an outer reduction compares with each class as it emits.
INLINE const real *labels_within(const segment *piece, per_row storage) {
    for (int64_t row = 0; !has_all_classes(piece) && row < piece->rows->padded_count; row++)
        storage[row] = (real)label_within(piece, row);
    return has_all_classes(piece) ? piece->rows->labels.code : storage;
}

// Short rows cannot afford a branch each. An ignored row is all 0 and a bad one all NaN, so its
// first class can stand in for a label. Each row starts `row_step` after the one before it in its
// strip.
INLINE void pick_from_short_rows(const panel *rows, strip_array x, int64_t row_step,
                                 int64_t class_step, per_row picked) {
    for (int64_t row = 0, count = rows->count; row < count; row += STRIP_ROWS, x.first += x.step) {
        UNROLL
        for (int i = 0; i < STRIP_ROWS; i++)
            picked[row + i] =
                x.first[i * row_step + larger(rows->labels.class[row + i], 0) * class_step];
    }
}

static void pick_from_strips(const segment *piece, strip_array x, per_row picked) {
    bool is_inner = piece->plan->is_inner;
    if (!is_inner && has_all_classes(piece)) {
        pick_from_short_rows(piece->rows, x, 1, STRIP_ROWS, picked);
        return;
    }
    for (int64_t row = 0; row < piece->rows->count; row++) {
        int64_t label = label_within(piece, row);
        int64_t at = is_inner ? row * x.step + label
                              : row / STRIP_ROWS * x.step + label * STRIP_ROWS + row % STRIP_ROWS;
        picked[row] = label < 0 ? 0 : x.first[at];
    }
}

// For an op that READS_ONLY_LABEL.
static void pick_from_operand(const row_plan *plan, panel *rows) {
    const class_operand *x = &plan->operands[X];
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t label = index_among(rows->labels.class[row], plan->job->first_class, plan->classes);
        char *element = start_of_row(x, rows->first + row) + larger(label, 0) * x->class_stride;
        const real *own = as_aligned_reals(&x->rows, element);
        rows->stats.terms.picked[row] =
            label < 0 ? 0
            : own     ? *own
                      : (real)element_value(element, x->rows.type, x->rows.swapped);
    }
}

// After an inner reduction has emitted the other classes.
static void put_at_labels(const segment *piece, const strips *all) {
    bool has_labels = all->job->labels && row_op_has(all->job->op, EMITS_GRADIENT);
    for (int64_t row = 0; has_labels && row < all->count; row++) {
        int64_t label = label_within(piece, row);
        if (label < 0)
            continue;
        lane value = splat(piece->rows->at_label[row]);
        if (all->slopes.first)
            value = through_cap(value, splat(strip_in(all->slopes, row)[label]));
        strip_in(all->out, row)[label] = value[0];
    }
}
