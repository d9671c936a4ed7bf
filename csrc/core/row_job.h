// The table of row ops, and one pass of such an op as a back end receives it. Each takes a row
// through the same steps: measure its classes, merge their statistics, finish those into a loss and
// a few factors, and emit a value for each class. math/rows/ has the formulas.
#pragma once

#include "core/labels.h"
#include "core/map_job.h"

enum {
    NORMALIZES = 1,     // the statistics include the maximum and the sum of e^(x - max)
    EMITS_FROM_EXP = 2, // emitting gets e^(x - max) for x, so a schedule may save it from measuring
    EMITS_GRADIENT =
        4, // emitting gets the target; an ignored row is 0; the label has its own value
    ALWAYS_MEASURES = 8, // the other ops need `measure` only for a dense target
};

// R(op, measure, finish, emit, traits). An op named FROM_ gives a gradient from a saved result.
// clang-format off
#define ROW_OPS(R) \
    R(SOFTMAX, measure_logit, finish_softmax, emit_softmax, NORMALIZES | EMITS_FROM_EXP) \
    R(LOG_SOFTMAX, measure_logit, finish_log_softmax, emit_log_softmax, NORMALIZES) \
    R(CROSS_ENTROPY, measure_logit, finish_cross_entropy, emit_gradient, \
      NORMALIZES | EMITS_FROM_EXP | EMITS_GRADIENT) \
    R(FROM_SOFTMAX, measure_target, finish_from_softmax, emit_gradient, EMITS_GRADIENT) \
    R(FROM_LOG_SOFTMAX, measure_target, finish_from_log_softmax, emit_from_log_softmax, \
      EMITS_GRADIENT) \
    R(SOFTMAX_GRAD, measure_softmax_grad, finish_softmax_grad, emit_softmax_grad, EMITS_GRADIENT) \
    R(LOG_LOSS, measure_log_loss, finish_log_loss, emit_copy, 0) \
    R(LOG_LOSS_GRAD, measure_target, finish_log_loss, emit_log_loss_grad, EMITS_GRADIENT) \
    R(NLL, measure_target, finish_nll, emit_zero, EMITS_GRADIENT) \
    R(CHECK_PROBABILITIES, measure_probability, finish_check, emit_copy, ALWAYS_MEASURES)
// clang-format on

#define ROW_OP_ENUMERATOR(op, ...) ROW_##op,
typedef enum { ROW_OPS(ROW_OP_ENUMERATOR) } row_op;

INLINE bool row_op_has(row_op op, int trait) {
#define ROW_OP_TRAITS(name, measure, finish, emit, traits) op == ROW_##name ? (traits):
    return (ROW_OPS(ROW_OP_TRAITS) 0) & trait;
}

// A row of probabilities may sum to less than 1, as a teacher's top k do, or round to a little
// more.
#define LARGEST_TARGET_SUM 1.05

// The statistics of a set of classes. math/rows/stats.h explains them. `target_sum` stays
// first, as the check of probabilities keeps only that, and `picked` last, as the multi-label loss
// has one for each label.
#define ROW_STATS(S) S(target_sum) S(weighted_gap) S(max) S(exp_sum) S(picked)
#define STAT_ENUMERATOR(name) STAT_##name,
enum { ROW_STATS(STAT_ENUMERATOR) STAT_COUNT };

// Rows that are split among threads, blocks or ranks meet here: each part leaves its statistics,
// and a later pass merges them. A part is a [field][row] array of the compute type.
typedef struct {
    char *data; // NULL if the rows are whole
    int64_t count, stride;
    int fields; // the first so many statistics are there
} row_parts;

// Where a field of a part begins, among that many rows of that type.
INLINE char *field_of(row_parts parts, int64_t part, int64_t field, int64_t rows, dtype type) {
    return parts.data + part * parts.stride + field * rows * dtype_size(type);
}

// Arrays are broadcast to `x`. Those with one value a row have size 1 on the class axis.
typedef struct {
    row_op op;
    dtype compute;
    const view *x;
    int axis;
    int64_t first_class; // x may hold only some of the classes that labels and weights span
    label_rules rules;
    bool in_c_order; // and not in memory order, for positions or parts that others can read

    row_parts given;    // are merged, in place of measuring x
    row_parts measured; // receives the statistics as one part, in place of finishing them

    // A row's target is weights * ((1 - smoothing) * (label or `target`) + smoothing / classes).
    const view *labels, *target;
    const view *weights; // one axis, of classes
    double smoothing;
    map_input upstream; // one value a row

    const view *emitted, *losses, *sum;
    const tally *mean; // the sum and the gradient are divided by its count
    tally *checked;    // receives the first row whose loss is NaN
} row_job;

// Whether any class but the label's has a part in the target.
static inline bool has_dense_target(const row_job *job) {
    return job->target || job->smoothing != 0;
}

static inline bool sums_over_classes(const row_job *job) {
    return has_dense_target(job) || row_op_has(job->op, ALWAYS_MEASURES);
}

// The axes of `x` in the order of a pass, with the class axis moved to the end. Returns the number
// of rows.
static inline int64_t row_order(const view *x, int axis, bool in_c_order, int order[]) {
    visiting_order(x, in_c_order, order);
    int64_t rows = 1;
    int count = 0;
    for (int i = 0; i < x->ndim; i++) {
        if (order[i] == axis)
            continue;
        rows *= x->shape[order[i]];
        order[count++] = order[i];
    }
    order[count] = axis;
    return rows;
}
