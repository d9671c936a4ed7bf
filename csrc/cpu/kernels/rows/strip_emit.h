// Emits a strip, for any row op.
#pragma once

#include "cpu/kernels/rows/strips.h"

// Several vectors at once fill the gaps in an exponential. A row that is split or has several
// segments has left the cache since it was measured.
INLINE void emit_step(real *out, const real *x, row_op op, bool saved, row_result row) {
    prefetch_lines(x, PREFETCH_DISTANCE);
    if (!saved)
        prefetch_lines(out, PREFETCH_DISTANCE);
    lane values[STEP_VECTORS];
    FOR_EACH_IN_STEP values[v] = emit_class(op, row, (row_class){load(x + v * LANES)}, saved);
    FOR_EACH_IN_STEP store(out + v * LANES, values[v]);
}

INLINE void emit_vector(const strip *s, bool along, row_op op, bool saved, bool dense,
                        row_result row, int64_t v, int count) {
    store_lanes(s->out + offset_of(s, along, v), count,
                emit_class(op, row, class_at(s, along, op, v, count, dense), saved));
}

INLINE void emit_values_of_step(const strip *s, row_op op, row_result row, int64_t first,
                                bool is_ordinary) {
    lane values[UNROLLED_VECTORS];
    FOR_EACH_UNROLLED {
        row_class c = class_at(s, true, op, first + v, LANES, true);
        c.is_ordinary = is_ordinary;
        values[v] = emit_class(op, row, c, true);
    }
    FOR_EACH_UNROLLED store(s->out + (first + v) * LANES, values[v]);
}

// From what measuring has saved.
INLINE void emit_unrolled_step(const strip *s, row_op op, row_result row, int64_t first) {
    prefetch_unrolled_step(s->out + first * LANES, 2 * PREFETCH_DISTANCE);
    if (row_op_has(op, HAS_MASK))
        prefetch_unrolled_step(s->target + first * LANES, 2 * PREFETCH_DISTANCE);
    if (has_ordinary_mask(s, op, first))
        emit_values_of_step(s, op, row, first, true);
    else
        emit_values_of_step(s, op, row, first, false);
}

INLINE void emit_loop(const strip *s, bool along, row_op op, bool saved, bool dense,
                      row_result row) {
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; along && !dense && v + STEP_VECTORS <= vectors; v += STEP_VECTORS)
        emit_step(s->out + v * LANES, s->x + v * LANES, op, saved, row);
    for (; saved && takes_unrolled_steps(op, along) && v + UNROLLED_VECTORS <= vectors;
         v += UNROLLED_VECTORS)
        emit_unrolled_step(s, op, row, v);
    for (; v < vectors; v++)
        emit_vector(s, along, op, saved, dense, row, v, LANES);
    if (tail_lanes(s, along))
        emit_vector(s, along, op, saved, dense, row, vectors, tail_lanes(s, along));
}

// Each case that an op can meet gets a loop without branches.
INLINE void emit_cases(const strip *s, bool along, row_op op, bool saved, bool dense,
                       row_result row) {
    if (row_op_has(op, CHECKS))
        return;
    if (row_op_has(op, NEEDS_TARGET) && along && saved)
        emit_loop(s, along, op, true, true, row);
    else if (row_op_has(op, NEEDS_TARGET))
        emit_loop(s, along, op, false, true, row);
    else if (dense && row_op_has(op, EMITS_GRADIENT))
        emit_loop(s, along, op, saved, true, row);
    else if (saved && row_op_has(op, EMITS_FROM_EXP))
        emit_loop(s, along, op, true, false, row);
    else
        emit_loop(s, along, op, false, false, row);
}

INLINE void emit_strip(strip s, bool along, const row_job *job, bool saved, row_result row) {
    switch (job->op) {
#define STRIP_CASE(name, ...) \
    case ROW_##name: emit_cases(&s, along, ROW_##name, saved, has_dense_target(job), row); break;
        ROW_OPS(STRIP_CASE)
    }
}
