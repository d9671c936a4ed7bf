// The table of row ops, and one pass of such an op as a back end receives it. Each takes a row
// through the same steps: measure its classes, merge their statistics, finish those into a loss and
// a few factors, and emit a value for each class. math/rows/ has the formulas.
#pragma once

#include "core/labels.h"
#include "core/map_job.h"

enum {
    NORMALIZES = 1,     // the statistics include the maximum and the sum of e^(x - max)
    EMITS_FROM_EXP = 2, // emitting gets e^(x - max) for x, so a schedule may save it from measuring
    // Emitting gets the target, an ignored row is 0, and the label has its own value.
    EMITS_GRADIENT = 4,
    HAS_LEAN_PATH = 8, // for a label alone or no target: the schedules know its formulas
    // It measures x without a target, and its loss is 1, 0 for a row to ignore, or NaN for a bad
    // one.
    CHECKS = 16,
    READS_ONLY_LABEL = 32, // and no other class of x
    NEEDS_TARGET = 64,     // with a value for each class, which it takes as it is
    HAS_TEACHER = 128,     // that target is logits too: see math/rows/divergence.h
    MAY_CAP = 256,         // with a softcap, x is capped first, and what is emitted takes the slope
    HAS_MASK = 512,        // it reads a segmentation mask, whose rows may span several axes
    TRAINS = 1024,         // a row whose upstream gradient is 0 emits 0, even if it holds NaN
    // Its sums are finite, and are compensated at nearly every step. The Dice gradient doubles
    // their error, which does not average out where a sparse mask leaves a few large terms.
    COMPENSATES = 2048,
};

// R(op, measure, finish, emit, traits). An op named FROM_ gives a gradient from a saved result.
// clang-format off
#define ROW_OPS(R) \
    R(SOFTMAX, measure_logit, finish_softmax, emit_softmax, \
      NORMALIZES | EMITS_FROM_EXP | HAS_LEAN_PATH) \
    R(LOG_SOFTMAX, measure_logit, finish_log_softmax, emit_log_softmax, NORMALIZES | HAS_LEAN_PATH) \
    R(CROSS_ENTROPY, measure_logit, finish_cross_entropy, emit_gradient, \
      NORMALIZES | EMITS_FROM_EXP | EMITS_GRADIENT | TRAINS | HAS_LEAN_PATH) \
    R(REGULARIZED, measure_logit, finish_regularized, emit_regularized, \
      NORMALIZES | EMITS_FROM_EXP | EMITS_GRADIENT | TRAINS | MAY_CAP) \
    R(HESSIAN, measure_logit, finish_hessian, emit_hessian, \
      NORMALIZES | EMITS_FROM_EXP | EMITS_GRADIENT | TRAINS) \
    R(FROM_SOFTMAX, measure_target, finish_from_softmax, emit_gradient, EMITS_GRADIENT) \
    R(FROM_LOG_SOFTMAX, measure_target, finish_from_log_softmax, emit_from_log_softmax, \
      EMITS_GRADIENT) \
    R(SOFTMAX_GRAD, measure_softmax_grad, finish_softmax_grad, emit_softmax_grad, EMITS_GRADIENT) \
    R(LOG_LOSS, measure_log_loss, finish_log_loss, emit_copy, 0) \
    R(LOG_LOSS_GRAD, measure_target, finish_log_loss, emit_log_loss_grad, EMITS_GRADIENT) \
    R(NLL, measure_target, finish_nll, emit_nll, EMITS_GRADIENT | TRAINS | READS_ONLY_LABEL) \
    R(DIVERGENCE, measure_divergence, finish_divergence, emit_divergence, \
      EMITS_GRADIENT | TRAINS | NEEDS_TARGET | HAS_TEACHER) \
    R(DICE, measure_dice, finish_dice, emit_dice, \
      EMITS_GRADIENT | TRAINS | NEEDS_TARGET | HAS_MASK | COMPENSATES) \
    R(CHECK_MASK, measure_mask, finish_mask_check, emit_copy, CHECKS | HAS_MASK) \
    R(CHECK_PROBABILITIES, measure_probability, finish_probability_check, emit_copy, CHECKS)

// O(name) for the numbers that formulas read. A softcap of 0 is none. 2 / temperature comes in two
// positive parts, which together have more digits than a real.
#define ROW_OPTIONS(O) \
    O(softcap) O(two_over_softcap) O(z_loss) \
    O(temperature) O(two_over_temperature) O(two_over_temperature_low) O(dice_smooth) O(ignored)
// clang-format on

#define ROW_OP_ENUMERATOR(op, ...) ROW_##op,
typedef enum { ROW_OPS(ROW_OP_ENUMERATOR) } row_op;

INLINE CONSTEXPR bool row_op_has(row_op op, int trait) {
#define ROW_OP_TRAITS(name, measure, finish, emit, traits) op == ROW_##name ? (traits):
    return (ROW_OPS(ROW_OP_TRAITS) 0) & trait;
}

// A row of probabilities may sum to less than 1, as a teacher's top k do, or round to a little
// more.
#define LARGEST_TARGET_SUM 1.05

// What a check counts a bad row as. If it goes unvalidated, it then spoils no other row of a mean.
enum { COUNT_OF_BAD_ROW = 1 };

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

// Arrays are broadcast to `x`. Those with one value a row have size 1 on the class axes.
typedef struct {
    row_op op;
    dtype compute;
    const view *x;
    int axis;
    uint64_t more_axes;  // a bit for each further axis of classes
    int64_t first_class; // x may hold only some of the classes that labels and weights span
    label_rules rules;
    bool in_c_order; // and not in memory order, for positions or parts that others can read

    row_parts given;    // are merged, in place of measuring x
    row_parts measured; // receives the statistics as one part, in place of finishing them

    // A row's target is weights * ((1 - smoothing) * (label or `target`) + smoothing / classes).
    const view *labels, *target;
    const view *weights; // one axis, of classes
    double smoothing;
#define DECLARE_OPTION(name) double name;
    ROW_OPTIONS(DECLARE_OPTION)
    // One value a row. A sample weight multiplies the row's results, and 0 ignores the row.
    map_input upstream;
    const view *sample_weights;

    const view *emitted, *losses, *sum;
    const tally *mean; // the sum and the gradient are divided by its count
    tally *checked;    // of an op that CHECKS: receives the rows' count, and the first bad one
} row_job;

// Whether any class but the label's has a part in the target.
static inline bool has_dense_target(const row_job *job) {
    return job->target || job->smoothing != 0;
}

static inline bool sums_over_classes(const row_job *job) {
    return has_dense_target(job) || row_op_has(job->op, CHECKS);
}

static inline bool is_class_axis(const row_job *job, int axis) {
    return axis == job->axis || job->more_axes >> axis & 1;
}

// The axes of `x` in the order of a pass, with the class axes moved to the end.
typedef struct {
    int order[MAX_DIMS];
    int row_axes, class_axes;
    int64_t rows, width; // the products of their sizes
} row_layout;

static inline int64_t count_rows(const view *x, int axis) { // for one axis of classes
    int64_t rows = 1;
    for (int i = 0; i < x->ndim; i++)
        rows *= i == axis ? 1 : x->shape[i];
    return rows;
}

static inline void lay_out_rows(row_layout *found, const row_job *job) {
    const view *x = job->x;
    int visited[MAX_DIMS];
    visiting_order(x, job->in_c_order, visited);
    found->class_axes = job->more_axes ? 1 + __builtin_popcountll(job->more_axes) : 1;
    found->row_axes = x->ndim - found->class_axes;
    found->rows = found->width = 1;
    found->order[0] = 0; // clang-tidy cannot tell that x has an axis
    for (int i = 0, row_axis = 0, class_axis = found->row_axes; i < x->ndim; i++) {
        bool of_classes = is_class_axis(job, visited[i]);
        *(of_classes ? &found->width : &found->rows) *= x->shape[visited[i]];
        found->order[of_classes ? class_axis++ : row_axis++] = visited[i];
    }
}
