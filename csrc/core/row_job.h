// The table of row ops, and one pass of such an op as a back end receives it. The back ends own the
// softmaxes, temperature, softcap, labels and ignoring. An op is its formulas, which
// math/rows/formulas.h describes, and its line here.
#pragma once

#include "core/labels.h"
#include "core/map_job.h"

enum {
    // What it measures
    TEMPERED = 1 << 0,     // its softmaxes are of the logits over the temperature
    MAY_CAP = 1 << 1,      // with a softcap, x is capped first, and what is emitted takes the slope
    NEEDS_TARGET = 1 << 2, // with a value for each class, which it takes as it is
    // It takes labels, probabilities or both. Each term of its sums has t as a factor and reads no
    // e, so without a dense target they are 0.
    SUMS_TARGET = 1 << 3,
    // Its sums are finite, and are compensated at nearly every step. The Dice gradient doubles
    // their error, which does not average out where a sparse mask leaves a few large terms.
    COMPENSATES = 1 << 4,
    HAS_MASK = 1 << 5,         // it reads a segmentation mask, whose rows may span several axes
    HAS_SIGMOID = 1 << 6,      // in place of a softmax, so its e is e^-|x|
    READS_ONLY_LABEL = 1 << 7, // and no other class of x. It emits `shift` for those
    // It emits nothing, and its loss is 1, 0 for a row to ignore, or NaN for a bad one.
    CHECKS = 1 << 8,
    // `measure` reads p, so its sums come late, in a pass after that for the two softmaxes. `emit`
    // reads the student's p, and what `measure` has kept.
    SUMS_LATE = 1 << 9,
    LOSS_READS_LABEL_E = 1 << 10, // and not only its gradient

    // What it gives
    HAS_TWO_OUTPUTS = 1 << 11, // for each row, each with an upstream gradient
    EMITS_FROM_X = 1 << 12,    // `emit` reads x, or a gap
    EMITS_FROM_E = 1 << 13,    // `emit` reads e, so a schedule may save that from measuring
    EMITS_GRADIENT = 1 << 14, // `emit` gets t, an ignored row is 0, and the label has its own value
    TRAINS = 1 << 15,         // a row whose upstream gradient is 0 emits 0, even if it holds NaN

    // How much code of its own it is worth, as that costs build time
    IS_RARE = 1 << 16,   // on a GPU, none but the general kernel
    IS_COMMON = 1 << 17, // more than usual: for a few classes, and for label smoothing
};

// R(op, softmaxes, sums, measure, rebase, finish, emit, traits). A second softmax is of the target,
// a teacher's logits. An op named FROM_ gives a gradient from a saved result.
// clang-format off
#define TRAINING_GRADIENT (EMITS_GRADIENT | TRAINS)
#define ROW_OPS(R) \
    R(SOFTMAX, 1, 2, measure_logit, rebase_logits, finish_softmax, emit_softmax, \
      SUMS_TARGET | EMITS_FROM_E | IS_COMMON) \
    R(LOG_SOFTMAX, 1, 2, measure_logit, rebase_logits, finish_log_softmax, emit_log_softmax, \
      SUMS_TARGET | EMITS_FROM_X | IS_COMMON) \
    R(CROSS_ENTROPY, 1, 2, measure_logit, rebase_logits, finish_cross_entropy, emit_cross_entropy, \
      SUMS_TARGET | EMITS_FROM_E | TRAINING_GRADIENT | IS_COMMON) \
    R(REGULARIZED, 1, 2, measure_logit, rebase_logits, finish_regularized, emit_regularized, \
      SUMS_TARGET | MAY_CAP | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(HESSIAN, 1, 1, measure_target, unchanged, finish_hessian, emit_hessian, \
      SUMS_TARGET | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(FROM_SOFTMAX, 0, 1, measure_target, unchanged, finish_from_softmax, emit_from_softmax, \
      SUMS_TARGET | EMITS_FROM_X | EMITS_GRADIENT) \
    R(FROM_LOG_SOFTMAX, 0, 1, measure_target, unchanged, finish_from_log_softmax, \
      emit_from_log_softmax, SUMS_TARGET | EMITS_FROM_X | EMITS_GRADIENT) \
    R(SOFTMAX_GRAD, 0, 1, measure_softmax_grad, unchanged, finish_softmax_grad, emit_softmax_grad, \
      SUMS_TARGET | EMITS_FROM_X | EMITS_GRADIENT | IS_RARE) \
    R(LOG_LOSS, 0, 1, measure_log_loss, unchanged, finish_log_loss, emit_copy, \
      SUMS_TARGET | EMITS_FROM_X | IS_RARE) \
    R(LOG_LOSS_GRAD, 0, 0, measure_target, unchanged, finish_log_loss, emit_log_loss_grad, \
      SUMS_TARGET | EMITS_FROM_X | EMITS_GRADIENT | IS_RARE) \
    R(NLL, 0, 0, measure_target, unchanged, finish_nll, emit_nll, \
      READS_ONLY_LABEL | TRAINING_GRADIENT) \
    R(FORWARD_KL, 2, 2, measure_forward_kl, rebase_forward_kl, finish_forward_kl, emit_forward_kl, \
      TEMPERED | NEEDS_TARGET | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(REVERSE_KL, 2, 2, measure_reverse_kl, rebase_reverse_kl, finish_reverse_kl, emit_reverse_kl, \
      TEMPERED | NEEDS_TARGET | EMITS_FROM_X | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(DICE, 0, 2, measure_dice, unchanged, finish_dice, emit_dice, \
      NEEDS_TARGET | HAS_MASK | HAS_SIGMOID | COMPENSATES | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(CHECK_MASK, 0, 1, measure_mask, unchanged, finish_mask_check, emit_copy, CHECKS | HAS_MASK) \
    R(CHECK_PROBABILITIES, 0, 1, measure_probability, unchanged, finish_probability_check, \
      emit_copy, CHECKS | IS_RARE) \
    R(ENTROPY, 1, 1, measure_entropy, rebase_entropy, finish_entropy, emit_entropy, \
      TEMPERED | EMITS_FROM_X | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(TOKEN_LOG_PROBS, 1, 1, measure_entropy, rebase_entropy, finish_token, emit_token, \
      TEMPERED | MAY_CAP | HAS_TWO_OUTPUTS | EMITS_FROM_X | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(JENSEN_SHANNON, 2, 2, measure_js, unchanged, finish_js, emit_js, \
      TEMPERED | NEEDS_TARGET | SUMS_LATE | EMITS_FROM_E | TRAINING_GRADIENT) \
    R(FOCAL, 1, 0, measure_target, unchanged, finish_focal, emit_softmax, \
      LOSS_READS_LABEL_E | EMITS_FROM_E | TRAINING_GRADIENT)

// O(name) for the numbers that formulas read. A softcap of 0 is none. 2 / temperature comes in two
// positive parts, which together have more digits than a real.
#define ROW_OPTIONS(O) \
    O(softcap) O(two_over_softcap) O(z_loss) O(beta) O(one_minus_beta) O(gamma) \
    O(temperature) O(two_over_temperature) O(two_over_temperature_low) O(dice_smooth) O(ignored)
// clang-format on

#define ROW_OP_ENUMERATOR(op, ...) ROW_##op,
typedef enum { ROW_OPS(ROW_OP_ENUMERATOR) } row_op;

enum { MOST_SOFTMAXES = 2, MOST_SUMS = 2 };

INLINE CONSTEXPR int softmaxes_of(row_op op) {
#define ROW_OP_SOFTMAXES(name, softmaxes, ...) op == ROW_##name ? (softmaxes):
    return ROW_OPS(ROW_OP_SOFTMAXES) 0; // NOLINT(bugprone-branch-clone)
}

INLINE CONSTEXPR int sums_of(row_op op) {
#define ROW_OP_SUMS(name, softmaxes, sums, ...) op == ROW_##name ? (sums):
    return ROW_OPS(ROW_OP_SUMS) 0; // NOLINT(bugprone-branch-clone)
}

INLINE CONSTEXPR bool row_op_has(row_op op, int trait) {
#define ROW_OP_TRAITS(name, softmaxes, sums, measure, rebase, finish, emit, traits) \
    op == ROW_##name ? (traits):
    return (ROW_OPS(ROW_OP_TRAITS) 0) & trait;
}

// How many exponentials the op takes of each class.
INLINE CONSTEXPR int exponentials_of(row_op op) {
    return softmaxes_of(op) + row_op_has(op, HAS_SIGMOID);
}

// Whether `finish` reads the exponential of the label's class.
INLINE CONSTEXPR bool needs_label_e(row_op op, bool emits) {
    return row_op_has(op, LOSS_READS_LABEL_E) ||
           (emits && softmaxes_of(op) == 1 && row_op_has(op, EMITS_GRADIENT));
}

// A row of probabilities may sum to less than 1, as a teacher's top k do, or round to a little
// more.
#define LARGEST_TARGET_SUM 1.05

// What a check counts a bad row as. If it goes unvalidated, it then spoils no other row of a mean.
enum { COUNT_OF_BAD_ROW = 1 };

// S(name, member of row_stats), in the order of a part's fields. A sum stays first, as the check of
// probabilities keeps only that. Ranks send those up to PICKED, of which the multi-label loss has
// one for each label.
// clang-format off
#define ROW_STATS(S) \
    S(FIRST_SUM, sum[0]) S(SECOND_SUM, sum[1]) S(MAX, n[0].max) S(REST, n[0].rest) S(PICKED, picked) \
    S(TEACHER_MAX, n[1].max) S(TEACHER_REST, n[1].rest)
// clang-format on
#define STAT_ENUMERATOR(name, member) STAT_##name,
enum { ROW_STATS(STAT_ENUMERATOR) STAT_COUNT, SHARD_STATS = STAT_PICKED + 1 };

// Rows that are split among blocks or ranks meet here: each part leaves its statistics,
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
    map_input upstream, second_upstream;
    const view *sample_weights;

    const view *emitted, *losses, *second_outputs, *sum;
    const tally *mean; // the sum and the gradient are divided by its count
    tally *checked;    // of an op that CHECKS: receives the rows' count, and the first bad one
} row_job;

// Whether any class but the label's has a part in the target. A job that only merges parts is
// without its array.
static inline bool has_dense_target(const row_job *job) {
    return job->target || job->smoothing != 0 || (job->given.data && !job->labels);
}

static inline bool sums_over_classes(const row_job *job) {
    return sums_of(job->op) > 0 && (has_dense_target(job) || !row_op_has(job->op, SUMS_TARGET));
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
