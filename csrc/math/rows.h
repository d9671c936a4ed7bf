// The formulas of any row op, as the back ends' schedules call them. Where `op` is a constant, each
// compiles to that op's alone.
#pragma once

#include "math/rows/dice.h"
#include "math/rows/divergence.h"
#include "math/rows/entropy.h"
#include "math/rows/focal.h"
#include "math/rows/jensen_shannon.h"
#include "math/rows/probabilities.h"
#include "math/rows/softcap.h"
#include "math/rows/softmax.h"

// NOLINTBEGIN(bugprone-branch-clone): ops share formulas

FORMULA class_terms measure_class(row_op op, row_class c) {
    switch (op) {
#define MEASURE_CASE(name, softmaxes, sums, measure, ...) \
    case ROW_##name: return measure(c);
        ROW_OPS(MEASURE_CASE)
    }
    __builtin_unreachable();
}

FORMULA class_terms rebase_sums(row_op op, row_stats part, const lane max[],
                                const row_options *options) {
    switch (op) {
#define REBASE_CASE(name, softmaxes, sums, measure, rebase, ...) \
    case ROW_##name: return rebase(part, max, options);
        ROW_OPS(REBASE_CASE)
    }
    __builtin_unreachable();
}

// What a part that has maxima of its own adds to a row that has these.
FORMULA row_terms terms_of_part(row_op op, row_stats part, const lane max[],
                                const row_options *options) {
    class_terms own = rebase_sums(op, part, max, options);
    row_terms terms = {{{K(0), K(0)}}, part.picked, {own.sum[0], own.sum[1]}};
    UNROLL
    for (int side = 0; side < MOST_SOFTMAXES; side++) {
        if (side >= softmaxes_of(op))
            break;
        lane gap = gap_of(part.n[side].max, max[side], row_op_has(op, TEMPERED), options);
        terms.e[side].largest = exp_nonpositive(gap);
        terms.e[side].rest = terms.e[side].largest * part.n[side].rest;
    }
    return terms;
}

FORMULA row_result finish_row(row_op op, row_stats stats, row_target target) {
    row_result row = {K(0), {K(0), target.upstream, K(0)}, target.counts};
    switch (op) {
#define FINISH_CASE(name, softmaxes, sums, measure, rebase, finish, ...) \
    case ROW_##name: finish(&row, stats, target); break;
        ROW_OPS(FINISH_CASE)
    }
    row.loss = where(row.counts, row.loss, K(0));
    row.second_output = where(row.counts, row.second_output, K(0));
    row.has_gradient = both(row.counts, target.has_gradient);
    row.at_label = where(row.has_gradient, row.at_label, K(0));
    return row;
}

FORMULA lane emit_class(row_op op, row_factors row, mask has_gradient, row_class c) {
    lane value = K(0); // NOLINT(*DeadStores): compilers cannot tell that the switch is complete
    switch (op) {
#define EMIT_CASE(name, softmaxes, sums, measure, rebase, finish, emit, traits) \
    case ROW_##name: value = emit(row, c); break;
        ROW_OPS(EMIT_CASE)
    }
    return row_op_has(op, EMITS_GRADIENT) ? where(has_gradient, value, K(0)) : value;
}

// NOLINTEND(bugprone-branch-clone)
