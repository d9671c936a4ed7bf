// Each op's passes, compiled with and without a dense target, and for both reductions. Each is a
// function of its own, so that it has the registers to itself.
#pragma once

#include "cpu/kernels/rows/finish.h"
#include "cpu/kernels/rows/measure.h"

typedef struct {
    void (*measure)(const strips *, const neighbours *, panel_terms *);
    void (*measure_late)(const strips *, panel_terms *);
    void (*emit)(const strips *);
    void (*finish)(const row_job *, panel *);
} op_passes;

INLINE bool is_dense(row_op op, bool has_dense_target) {
    return row_op_has(op, NEEDS_TARGET) || (has_dense_target && row_op_has(op, SUMS_TARGET));
}

// Those for a case that an op cannot meet are empty. Only a gradient is emitted from the target.
// clang-format off
#define DEFINE_PASSES_FOR(op, dense, inner) \
    static void measure_##op##_##dense##inner(const strips *all, const neighbours *others, \
                                              panel_terms *found) { \
        if (is_dense(op, dense) == (dense)) \
            measure_strips((pass_kind){op, dense, inner}, *all, *others, found); \
    } \
    static void measure_late_##op##_##dense##inner(const strips *all, panel_terms *found) { \
        if (is_dense(op, dense) == (dense) && row_op_has(op, SUMS_LATE)) \
            measure_strips((pass_kind){op, dense, inner, true}, *all, (neighbours){0}, found); \
    } \
    NOINLINE void emit_##op##_##dense##inner(const strips *all) { \
        if ((dense) && !row_op_has(op, EMITS_GRADIENT)) \
            emit_##op##_0##inner(all); \
        else if (is_dense(op, dense) == (dense) && !row_op_has(op, CHECKS)) \
            emit_strips((pass_kind){op, dense, inner}, *all); \
    }
#define DEFINE_PASSES_WITH(op, dense) \
    DEFINE_PASSES_FOR(op, dense, 0) DEFINE_PASSES_FOR(op, dense, 1) \
    static void finish_##op##_##dense(const row_job *job, panel *rows) { \
        if (is_dense(op, dense) == (dense)) \
            finish_rows((pass_kind){op, dense}, job, rows); \
    }
#define DEFINE_PASSES(name, ...) DEFINE_PASSES_WITH(ROW_##name, 0) DEFINE_PASSES_WITH(ROW_##name, 1)
ROW_OPS(DEFINE_PASSES) // NOLINT(misc-no-recursion): the branch that would is dead

#define PASSES_FOR(op, dense, inner) \
    {measure_##op##_##dense##inner, measure_late_##op##_##dense##inner, \
     emit_##op##_##dense##inner, finish_##op##_##dense}
#define PASSES_WITH(op, dense) {PASSES_FOR(op, dense, 0), PASSES_FOR(op, dense, 1)}
#define LIST_PASSES(name, ...) {PASSES_WITH(ROW_##name, 0), PASSES_WITH(ROW_##name, 1)},
// clang-format on

static const op_passes *passes_of(const row_plan *plan) {
    static const op_passes table[][2][2] = {ROW_OPS(LIST_PASSES)};
    row_op op = plan->job->op;
    // NOLINTNEXTLINE(*ArrayBound): it has every op
    return &table[op][is_dense(op, has_dense_target(plan->job))][plan->is_inner];
}
