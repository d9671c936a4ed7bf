// The training losses over rows, other than cross_entropy.
#include "ops/pointwise.h"
#include "ops/rows.h"

static bool run_formula(op_call *c) { return run_rows(c, formula_of(c)); }

static bool plan_labels(op_call *c) {
    return find_class_axis(c, c->axis->integer) && require_targets(c, false) &&
           plan_training_results(c);
}

static bool plan_dense_target(op_call *c) {
    c->classes.probabilities = true;
    return require_same_shape(c, c->target, c->x) && plan_training_results(c);
}

static bool run_focal(op_call *c) {
    row_work work;
    start_rows(&work, c, c->gamma->real == 0 ? ROW_CROSS_ENTROPY : ROW_FOCAL);
    work.job.gamma = fmin(c->gamma->real, 0x1p40); // beyond it, only an r of 1 escapes underflow
    return run_row_work(c, &work);
}

// Divergences

static bool plan_divergence(op_call *c) {
    return find_class_axis(c, c->axis->integer) && plan_dense_target(c);
}

static bool run_kl(op_call *c) {
    return run_rows(c, c->reverse->integer ? ROW_REVERSE_KL : ROW_FORWARD_KL);
}

static bool run_js(op_call *c) {
    row_work work;
    start_rows(&work, c, ROW_JENSEN_SHANNON);
    double shares[] = {c->beta->real, 1 - c->beta->real}; // before either is rounded
    work.job.beta = shares[c->reverse->integer];
    work.job.one_minus_beta = shares[!c->reverse->integer];
    return run_row_work(c, &work);
}

// Entropy

static bool plan_entropy(op_call *c) {
    return find_class_axis(c, c->axis->integer) && plan_training_results(c);
}

// Dice

static bool plan_dice(op_call *c) {
    const view *axes = &c->axis->array;
    int ndim = c->x->array.ndim;
    if (c->axis->given && axes->ndim == 0)
        return fail(&c->failed, VALUE_ERROR, "axis is (), expected one axis or more");
    int count = c->axis->given ? axes->ndim : ndim > 1 ? ndim - 1 : 1;
    for (int i = 0; i < count; i++)
        if (!find_class_axis(c, c->axis->given ? axes->shape[i] : -1 - i))
            return false;
    if (c->target->array.ndim == ndim - 1 && ndim > 2)
        return fail(&c->failed, VALUE_ERROR,
                    "target has shape %s, expected %s, the shape of logits; for a map of labels, "
                    "use softmax_dice_loss",
                    shape_text(&c->target->array).text, shape_text(&c->x->array).text);
    return plan_dense_target(c);
}

static void start_dice(row_work *work, const op_call *c) {
    start_rows(work, c, ROW_DICE);
    work->job.dice_smooth = c->smooth->real;
    work->job.ignored = c->ignore_index->given ? c->ignore_index->real : INFINITY;
}

// Starts the pass that checks the mask, and counts the items.
static const tally *check_mask(op_call *c) {
    row_work work;
    row_job *check = &work.job;
    start_dice(&work, c);
    check->op = ROW_CHECK_MASK;
    check->x = check->target;
    check->target = check->emitted = check->losses = check->sum = check->upstream.array = NULL;
    check->checked = new_tally(c);
    return check->checked && run_row_job(c, check) ? check->checked : NULL;
}

// The binary loss's own check names a bad element, and lets an ignored item have any weight.
static bool require_good_mask(op_call *c, const row_work *work) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, work->counted, &position) ||
        (position == NO_POSITION && checks_weights(c) &&
         !read_first_bad(c, count_sample_weights(c), &position)))
        return false;
    loss_job elements;
    start_loss(&elements, c, LOSS_sigmoid_loss);
    elements.sample_weight = (map_input){work->job.sample_weights, 1};
    return (position == NO_POSITION || require_good_elements(c, &elements)) &&
           require_weight_scale(c, work->counted, view_size(work->job.x) / c->classes.count,
                                check_mask);
}

static bool run_dice(op_call *c) {
    row_work work;
    start_dice(&work, c);
    if (c->validate->integer || c->reduction->integer == REDUCE_MEAN) {
        work.counted = check_mask(c);
        if (!work.counted)
            return false;
    }
    return run_and_check(c, &work, require_good_mask);
}

// clang-format off
const op row_loss_ops[] = {
    {"nll_loss", plan_labels, run_formula, ROW_NLL,
     .parameters = {{"log_probs", ARRAY, AS(x)}, NAMED(target, ARRAY), CLASS_WEIGHTS("weight"),
                    IGNORED_LABEL_PARAMETER, NAMED(axis, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"softmax_focal_loss", plan_labels, run_focal,
     .parameters = {{"logits", ARRAY, AS(x)}, NAMED(target, ARRAY),
                    NAMED(gamma, REAL, .rule = NOT_NEGATIVE | BOUNDED), CLASS_WEIGHTS("weight"),
                    IGNORED_LABEL_PARAMETER, NAMED(axis, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"kl_div_with_logits", plan_divergence, run_kl,
     .parameters = {{"logits", ARRAY, AS(x)}, {"teacher_logits", ARRAY, AS(target)},
                    NAMED(reverse, FLAG), TEMPERATURE, NAMED(axis, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"js_div_with_logits", plan_divergence, run_js,
     .parameters = {{"logits", ARRAY, AS(x)}, {"teacher_logits", ARRAY, AS(target)},
                    NAMED(beta, REAL, .rule = MIXTURE_SHARE,
                          .remedy = "; for 0 use kl_div_with_logits, and for 1 use it with reverse=True"),
                    {"beta_is_the_students", FLAG, AS(reverse)}, TEMPERATURE, NAMED(axis, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"softmax_entropy", plan_entropy, run_formula, ROW_ENTROPY,
     .parameters = {{"logits", ARRAY, AS(x)}, TEMPERATURE, NAMED(axis, INTEGER), ROW_TRAINING_PARAMETERS}},
    {"dice_loss", plan_dice, run_dice,
     .parameters = {{"logits", ARRAY, AS(x)}, NAMED(target, ARRAY),
                    NAMED(smooth, REAL, .rule = NOT_NEGATIVE | BOUNDED),
                    NAMED(ignore_index, REAL, .optional = true), NAMED(axis, AXES, .optional = true),
                    ROW_TRAINING_PARAMETERS}},
    {NULL},
};
// clang-format on
