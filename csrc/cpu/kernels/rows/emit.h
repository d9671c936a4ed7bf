// The last pass: each class's result, from its row's factors.
#pragma once

#include "cpu/kernels/rows/strips.h"
#include "cpu/kernels/transpose.h"

// `labels` has those of an outer reduction's rows, and `class` the step's. An inner one puts in
// each label's value afterwards, and leaves out the rows that have no gradient.
INLINE void emit_step(lane values[], const strip *s, int64_t at, int vectors, const lane labels[],
                      lane class) {
    row_op op = s->kind.op;
    const panel *rows = s->rows;
    row_class c[MOST_STEP_VECTORS];
    load_classes(c, s, at, vectors, row_op_has(op, EMITS_FROM_X));
    FOR_VECTORS(vectors) {
        load_saved(&c[v], s, at, v);
        mask has_gradient =
            greater(s->kind.inner ? K(1) : value_for(s, v, rows->has_gradient), K(0));
        values[v] = emit_class(op, constants_for(s, v).factors, has_gradient, c[v]);
        if (!s->kind.inner && row_op_has(op, EMITS_GRADIENT) && !row_op_has(op, NEEDS_TARGET))
            values[v] = where(equal(labels[v], class), value_for(s, v, rows->at_label), values[v]);
    }
    if (row_op_has(op, MAY_CAP) && s->slopes)
        FOR_VECTORS(vectors) values[v] = through_cap(values[v], load(s->slopes + at + v * LANES));
}

INLINE void store_step(real *to, const lane values[], int vectors, bool streams) {
    if (streams)
        FOR_VECTORS(vectors) store_streaming(to + v * LANES, values[v]);
    else
        FOR_VECTORS(vectors) store(to + v * LANES, values[v]);
}

// Part of a row, which is empty or has a vector at least. The result may lie over what it is made
// from, so an overlapping vector is read first.
INLINE void emit_range(const strip *s, int64_t at, int64_t end, int vectors) {
    if (at == end)
        return;
    lane values[MOST_STEP_VECTORS];
    lane last;
    emit_step(&last, s, end - LANES, 1, NULL, K(0));
    for (; vectors > 1 && at + vectors * LANES <= end; at += vectors * LANES) {
        if (row_op_has(s->kind.op, EMITS_FROM_X))
            PREFETCH_VECTORS((const char *)(s->x + at) + PREFETCH_BYTES, vectors, 3);
        PREFETCH_VECTORS((const char *)(s->out + at) + PREFETCH_BYTES, vectors, 3);
        emit_step(values, s, at, vectors, NULL, K(0));
        store_step(s->out + at, values, vectors, false);
    }
    for (; at + LANES < end; at += LANES) {
        emit_step(values, s, at, 1, NULL, K(0));
        store(s->out + at, values[0]);
    }
    store(s->out + end - LANES, last);
}

INLINE void emit_lines(const strip *s, const strips *all) {
    lane labels[STRIP_VECTORS];
    FOR_VECTORS(STRIP_VECTORS) labels[v] = value_for(s, v, all->labels);
    lane class = K(0);
    real *line = s->out;
    for (int64_t at = 0; at < all->length; at += STRIP_ROWS, line += all->pitch, class += K(1)) {
        lane values[STRIP_VECTORS];
        emit_step(values, s, at, STRIP_VECTORS, labels, class);
        store_step(line, values, STRIP_VECTORS, false);
    }
}

// A row's last group of classes overlaps the one before it. A narrower row reaches into the next.
INLINE void emit_transposed(strip s, const strips *all, int64_t classes) {
    int64_t last = larger(classes - GROUP_LANES, 0);
    for (int64_t row = 0; row < STRIP_ROWS; row += LANES, s.row += LANES) {
        lane label = value_for(&s, 0, all->labels); // less the group's first class
        lane last_label = label - K(last);
        for (int64_t group = 0; group < classes; group += GROUP_LANES, label -= K(GROUP_LANES)) {
            int64_t first = smaller(group, last);
            if (group > last)
                label = last_label;
            lane square[GROUP_LANES];
            FOR_VECTORS(GROUP_LANES) {
                int c = __builtin_constant_p(classes) ? (int)smaller(v, classes - 1) : v;
                emit_step(&square[v], &s, (first + c) * STRIP_ROWS + row, 1, &label, K(c));
            }
            store_square(s.out + row * classes + first, classes, square);
        }
    }
}

// A constant count unrolls the loop: see few_classes.h.
INLINE void emit_short_rows(strip s, const strips *all) {
    int64_t classes = all->length / STRIP_ROWS;
    switch (row_op_has(s.kind.op, IS_COMMON) && !s.kind.dense ? classes : 0) {
#define EMIT_FEW(count) \
    case count: emit_transposed(s, all, count); break;
        FEW_CLASS_COUNTS(EMIT_FEW)
    default: emit_transposed(s, all, classes);
    }
}

INLINE bool emits_zeros(row_op op, const panel *rows, int64_t row) {
    return (row_op_has(op, EMITS_GRADIENT) && rows->has_gradient[row] == 0) ||
           (row_op_has(op, READS_ONLY_LABEL) && rows->shift[row] == 0);
}

INLINE void emit_strips(pass_kind kind, const strips all) {
    const row_job *job = all.job;
    const row_options options = OPTIONS_OF_JOB;
    lane spread = smoothing_of(job).spread;
    for (int64_t number = 0; number < all.count; number++) {
        strip s = strip_of(kind, &all, number, &options, spread);
        if (!kind.inner && all.pitch == 1)
            emit_short_rows(s, &all);
        else if (!kind.inner)
            emit_lines(&s, &all);
        else if (emits_zeros(kind.op, all.rows, number)) // memset need not read the lines first
            memset(s.out, 0, (size_t)all.length * sizeof(real));
        else
            emit_range(&s, 0, all.length, MOST_STEP_VECTORS);
    }
}
