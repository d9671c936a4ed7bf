// The steps of any row op, as the back ends' schedules call them. Where `op` is a constant, each
// compiles to that op's formula alone.
#pragma once

#include "math/rows/dice.h"
#include "math/rows/divergence.h"
#include "math/rows/probabilities.h"
#include "math/rows/softcap.h"
#include "math/rows/softmax.h"

FORMULA class_terms measure_class(row_op op, row_class c) {
    switch (op) {
#define MEASURE_CASE(name, measure, finish, emit, traits) \
    case ROW_##name: return measure(c);
        ROW_OPS(MEASURE_CASE) // NOLINT(bugprone-branch-clone)
    }
    __builtin_unreachable();
}

FORMULA int count_sums(row_op op) {
    return row_op_has(op, HAS_TEACHER) ? (int)MOST_SUMS : (int)USUAL_SUMS;
}

// Puts the sums of the classes' terms into their statistics.
FORMULA void take_sums(row_op op, row_stats *stats, class_terms all) {
    stats->target_sum = all.sum[TARGET_SUM];
    stats->weighted_gap = all.sum[WEIGHTED_GAP];
    if (row_op_has(op, HAS_TEACHER))
        take_teachers_sums(stats, all);
}

FORMULA row_stats merge_parts_of_row(row_op op, row_stats a, row_stats b,
                                     const row_options *options) {
    return row_op_has(op, HAS_TEACHER) ? merge_divergence(a, b, options) : merge_stats(a, b);
}

FORMULA row_result finish_row(row_op op, row_stats stats, row_target target) {
    row_result row = {K(0), stats.max, K(0), target.upstream, K(0), target.counts};
    switch (op) {
#define FINISH_CASE(name, measure, finish, emit, traits) \
    case ROW_##name: finish(&row, stats, target); break;
        ROW_OPS(FINISH_CASE) // NOLINT(bugprone-branch-clone)
    }
    row.loss = where(row.counts, row.loss, K(0));
    row.has_gradient = both(row.counts, target.has_gradient);
    row.at_label = where(row.has_gradient, row.at_label, K(0));
    return row;
}

// What an op emits from. Measuring finds the same on its way, so a schedule may save it from there.
FORMULA row_class as_saved(row_op op, row_result row, row_class c) {
    if (row_op_has(op, EMITS_FROM_EXP))
        c.x = exp_of_rounded(below_max(c.x, row.max));
    if (op == ROW_DICE)
        c.x = dice_terms(c, true).saved_x;
    if (op == ROW_DIVERGENCE) {
        c.x = tempered_exp(c.x, row.max, c.options);
        c.t = tempered_exp(c.t, row.teacher_max, c.options);
    }
    return c;
}

FORMULA lane emit_class(row_op op, row_result row, row_class c, bool is_saved) {
    if (!is_saved)
        c = as_saved(op, row, c);
    lane value = K(0); // NOLINT(*DeadStores): compilers cannot tell that the switch is complete
    switch (op) {
#define EMIT_CASE(name, measure, finish, emit, traits) \
    case ROW_##name: value = emit(row, c); break;
        ROW_OPS(EMIT_CASE) // NOLINT(bugprone-branch-clone)
    }
    return row_op_has(op, EMITS_GRADIENT) ? where(row.has_gradient, value, K(0)) : value;
}
