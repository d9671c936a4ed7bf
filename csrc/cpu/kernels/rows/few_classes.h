// An outer reduction over a few classes, for an op that has only a softmax to measure. With their
// count as a constant, a vector of rows is transposed in registers, where its maxima are found and
// subtracted. The exponentials then need no strips. That makes such rows 1.2 to 1.3 times as fast.
#pragma once

#include "cpu/kernels/rows/labels.h"
#include "cpu/kernels/rows/measure.h"

// Up to this many classes, a label's logit and exponential are found by comparing the label with
// each.
enum { MOST_COMPARED_CLASSES = 7 };

typedef lane class_vectors[MOST_FEW_CLASSES];

#define FOR_EACH_CLASS(classes) UNROLL for (int c = 0; c < (classes); c++)
// The pairs c and c + half of a tree whose root is class 0.
#define FOR_EACH_PAIR(classes)                                        \
    UNROLL for (int half = MOST_FEW_CLASSES / 2; half > 0; half /= 2) \
        FOR_EACH_CLASS((int)smaller(half, (classes) - half))

// Class 0 of a vector of rows.
INLINE real *in_tile(real *tile, int64_t row, int classes) {
    return tile + (row & -STRIP_ROWS) * classes + (row & (STRIP_ROWS - 1));
}

// A row without a label gives its first class.
INLINE lane select_label(const class_vectors values, const panel *rows, int64_t row, int classes) {
    lane code = load(rows->labels.code + row);
    lane found = values[0];
    FOR_EACH_CLASS(classes - 1) found = where(equal(code, K(c + 1)), values[c + 1], found);
    return found;
}

// Leaves x - max in the tile, and returns whether all maxima are finite.
INLINE bool subtract_maxima(panel *rows, const real *x, real *tile, int classes) {
    lane zeros = K(0);
    FOR_EACH_ROW_VECTOR(rows) {
        const real *own = x + row * classes;
        real copy[(LANES + 1) * GROUP_LANES]; // a narrow row is read with a little of the next
        if (classes < GROUP_LANES && row + LANES == rows->padded_count)
            own = memcpy(copy, own, (size_t)classes * VECTOR_BYTES);
        class_vectors logits;
        class_vectors max;
        UNROLL
        for (int group = 0; group < classes; group += GROUP_LANES) {
            int first = (int)larger(smaller(group, classes - GROUP_LANES), 0);
            load_square(logits + first, own + first, classes);
        }
        FOR_EACH_CLASS(classes) max[c] = logits[c];
        FOR_EACH_PAIR(classes) max[c] = at_least(max[c], max[c + half]);
        store(rows->stats.max[STUDENT] + row, max[0]);
        zeros += max[0] - max[0];
        if (classes <= MOST_COMPARED_CLASSES)
            store(rows->stats.terms.picked + row, select_label(logits, rows, row, classes));
        FOR_EACH_CLASS(classes)
        store(in_tile(tile, row, classes) + c * STRIP_ROWS, logits[c] - max[0]);
    }
    return !any_lane(is_nan(zeros));
}

// A knockout, in which every class but the winner is summed.
INLINE void sum_classes(panel *rows, real *tile, int classes) {
    FOR_EACH_ROW_VECTOR(rows) {
        class_vectors largest;
        class_vectors losers;
        FOR_EACH_CLASS(classes) largest[c] = load(in_tile(tile, row, classes) + c * STRIP_ROWS);
        if (classes <= MOST_COMPARED_CLASSES)
            store(rows->label_e + row, select_label(largest, rows, row, classes));
        FOR_EACH_PAIR(classes)
        losers[c + half - 1] = all_but_largest(largest[c + half], &largest[c]);
        FOR_EACH_PAIR(classes - 1) losers[c] += losers[c + half];
        store(rows->stats.terms.rest[STUDENT] + row,
              mul_add(largest[0], K(0), losers[0])); // a NaN there was passed over
    }
}

// clang-format off
#define DEFINE_LOOPS(classes) \
    static bool subtract_maxima_##classes(panel *rows, const real *x, real *tile) { \
        return subtract_maxima(rows, x, tile, classes); \
    } \
    static void sum_classes_##classes(panel *rows, real *tile) { sum_classes(rows, tile, classes); }
#define LIST_LOOPS(classes) [classes] = {subtract_maxima_##classes, sum_classes_##classes},
// clang-format on
FEW_CLASS_COUNTS(DEFINE_LOOPS)

static void exponentiate(const segment *piece, real *tile) {
    const pass_kind kind = {.inner = false};
    prefetch_range ahead[CLASS_OPERANDS] = {[X] = memory_of(piece, X, piece->rows->count, 0),
                                            [EMITTED] = memory_of(piece, EMITTED, 0, 0)};
    for (const real *end = tile + piece->rows->padded_count * piece->classes; tile < end;
         tile += STRIP_ROWS) {
        prefetch_step(ahead, kind);
        lane e[STRIP_VECTORS];
        FOR_VECTORS(STRIP_VECTORS) e[v] = exp_of_rounded(load(tile + v * LANES));
        store_step(tile, e, STRIP_VECTORS, false);
    }
}

static void measure_few_classes(const segment *piece) {
    static const struct {
        bool (*subtract_maxima)(panel *, const real *, real *);
        void (*sum)(panel *, real *);
    } loops[MOST_FEW_CLASSES + 1] = {FEW_CLASS_COUNTS(LIST_LOOPS)};
    const row_plan *plan = piece->plan;
    panel *rows = piece->rows;
    int classes = (int)piece->classes;
    strip_array x = locate_outer(piece, X, true).strips;
    strip_array tile = strips_of_tile(piece, EMITTED);
    if (plan->job->labels && classes > MOST_COMPARED_CLASSES)
        pick_from_short_rows(rows, x, classes, 1, rows->stats.terms.picked);
    // NOLINTNEXTLINE(*CallAndMessage): the plan has two classes at least
    if (UNLIKELY(!loops[classes].subtract_maxima(rows, x.first, tile.first))) {
        load_operand(piece, X, tile);
        for (int c = 0; c < classes; c++)
            FOR_EACH_ROW_VECTOR(rows) {
                real *logits = in_tile(tile.first, row, classes) + c * STRIP_ROWS;
                store(logits, below_max(load(logits), load(rows->stats.max[STUDENT] + row)));
            }
    }
    exponentiate(piece, tile.first);
    loops[classes].sum(rows, tile.first);
    if (plan->job->emitted && plan->reads[EMIT_PASS] & 1 << X)
        load_operand(piece, X, strips_of_tile(piece, X));
}
