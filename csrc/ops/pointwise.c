// The losses of core/losses.h: one planner for the training losses, and one for Paddle's ops.
#include "ops/pointwise.h"

#include "ops/weights.h"

static bool require_operands(op_call *c) {
    const view *x = &c->x->array;
    return require_same_shape(c, c->target, c->x) &&
           require_broadcast(c, c->weight, x, name_of(c->x)) &&
           require_broadcast(c, c->pos_weight, x, name_of(c->x)) &&
           require_sample_weight_shape(c, x, name_of(c->x)) && require_numbers(c);
}

static bool plan_training(op_call *c) {
    // With nothing to check, a GPU need not wait.
    if (!*expected_target(c->op->formula) && !checks_weights(c))
        c->validate = &not_given;
    return require_operands(c) && declare_loss(c, compute_dtype(c->x->array.type), &c->x->array) &&
           declare_derivatives(c);
}

bool plan_paddle_loss(op_call *c) {
    const view *x = &c->x->array;
    if (!c->upstream->given)
        return require_operands(c) && declare_loss(c, result_dtype(x->type), x);
    c->output = declare_like_x(c);
    bool reduced = c->reduction->integer != REDUCE_NONE;
    return c->output && require_operands(c) &&
           require_broadcast(c, c->upstream, reduced ? &no_axes : x,
                             reduced ? "the loss" : name_of(c->x));
}

// The element's target is bad or, for some losses, its prediction.
static bool refuse_values(op_call *c, pointwise_loss formula, int64_t position) {
    char element[8];
    if (!read_element(c, c->x, position, element))
        return false;
    double x = element_value(element, c->x->array.type, c->x->array.swapped);
    if (checks_prediction(formula) && (x < 0 || x > 1))
        return refuse_element(
            c, c->x, position,
            "a probability in [0, 1]; for logits, see binary_cross_entropy_with_logits");
    char expected[80];
    (void)snprintf(expected, sizeof expected, "%s%s", expected_target(formula),
                   c->ignore_index->spec ? ", or ignore_index" : "");
    return refuse_element(c, c->target, position, expected);
}

// Starts the job without its results, so that it only checks and counts, in C order.
static const tally *start_check(op_call *c, loss_job job) {
    job.losses = job.sum = job.grad = job.hess = NULL;
    job.checked = new_tally(c);
    return job.checked && c->ctx.backend->loss(&c->ctx, &job) ? job.checked : NULL;
}

bool require_good_elements(op_call *c, const loss_job *job) {
    int64_t position = NO_POSITION;
    return read_first_bad(c, start_check(c, *job), &position) &&
           (position == NO_POSITION ||
            (require_weight_at(c, job->sample_weight, job->shape, position) &&
             refuse_values(c, job->formula, position)));
}

static const tally *count_elements(op_call *c) {
    loss_job job;
    start_loss(&job, c, c->op->formula);
    return start_check(c, job);
}

// A second pass, in C order, finds the position of the first bad element.
static bool require_good_values(op_call *c, const loss_job *job, const tally *checked) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, checked, &position))
        return false;
    if (position != NO_POSITION)
        return require_good_elements(c, job) && refuse_as_changed(c, c->target);
    return require_weight_scale(c, checked, view_size(job->shape), count_elements);
}

void start_loss(loss_job *job, const op_call *c, pointwise_loss formula) {
    *job = (loss_job){.formula = formula,
                      .compute = compute_dtype(c->x->array.type),
                      .shape = &c->x->array,
                      .x = input_from(c, c->x),
                      .target = input_from(c, c->target),
                      .extra = input_from(c, c->pos_weight),
                      .ignored = c->ignore_index->given ? c->ignore_index->real : INFINITY,
                      .weight = input_from(c, c->weight),
                      .sample_weight = input_from(c, c->sample_weight),
                      .upstream = input_from(c, c->upstream),
                      .has_weight = c->weight->given,
                      .has_sample_weight = c->sample_weight->given,
                      .has_upstream = c->upstream->given,
                      .grad = array_of(c->output),
                      .hess = array_of(c->hess),
                      .mean = c->reduction->integer == REDUCE_MEAN || c->normalize->integer,
                      .in_place = c->in_place};
    *(c->loss && c->loss->reduced ? &job->sum : &job->losses) = array_of(c->loss);
    copy_options(c, job->options);
}

bool run_loss_job(op_call *c, loss_job *job) {
    if (!c->validate->integer)
        return c->ctx.backend->loss(&c->ctx, job);
    // The job itself writes over no input after a bad element, but knows nothing of the scale.
    if (c->in_place && checks_weights(c))
        return require_good_values(c, job, start_check(c, *job)) &&
               c->ctx.backend->loss(&c->ctx, job);
    job->checked = new_tally(c);
    return job->checked && c->ctx.backend->loss(&c->ctx, job) &&
           require_good_values(c, job, job->checked);
}

static bool run_formula(op_call *c, pointwise_loss formula) {
    loss_job job;
    start_loss(&job, c, formula);
    return run_loss_job(c, &job);
}

bool run_loss(op_call *c) { return run_formula(c, c->op->formula); }

static const char *const mode_names[] = {"standard", "paddle_op", "paddle_op_2023", NULL};

// Without a pos_weight or smoothing, every mode is the plain formula.
static bool run_binary(op_call *c) {
    static const pointwise_loss by_mode[] = {LOSS_weighted_sigmoid_loss, LOSS_paddle_sigmoid_loss,
                                             LOSS_paddle_2023_sigmoid_loss};
    return c->pos_weight->given || c->label_smoothing->real != 0
               ? run_formula(c, by_mode[c->pos_weight_mode->integer])
               : run_loss(c);
}

// clang-format off
#define OPTIONAL_WEIGHTS(name) NAMED(name, WEIGHTS, .optional = true)
#define IGNORED_TARGET NAMED(ignore_index, REAL, .optional = true)
#define TRAINING_PARAMETERS(main) \
    {main, ARRAY, AS(x)}, NAMED(target, ARRAY), IGNORED_TARGET, OPTIONAL_WEIGHTS(sample_weight), \
    REDUCTION, NAMED(return_grad, FLAG), NAMED(return_hess, FLAG), OUT_GRAD(.optional = true), VALIDATE
#define PADDLE_PARAMETERS(...) \
    NAMED(x, ARRAY, __VA_ARGS__), {"label", ARRAY, AS(target)}, OPTIONAL_WEIGHTS(pos_weight), \
    NAMED(normalize, FLAG), IGNORED_TARGET, NAMED(pos_weight_mode, CHOICE, .choices = mode_names)
#define DEFINE_LOSS(X, name, first, rule, options, ...) \
    {#name, plan_training, run_loss, LOSS_##name, \
     .parameters = {TRAINING_PARAMETERS(#first), __VA_ARGS__}},

const op pointwise_ops[] = {
    POINTWISE_LOSSES(DEFINE_LOSS, )
    {"binary_cross_entropy_with_logits", plan_training, run_binary, LOSS_sigmoid_loss,
     .parameters = {TRAINING_PARAMETERS("logits"), OPTIONAL_WEIGHTS(weight),
                    OPTIONAL_WEIGHTS(pos_weight), LABEL_SMOOTHING}},
    {"sigmoid_cross_entropy_with_logits", plan_paddle_loss, run_binary, LOSS_sigmoid_loss,
     .parameters = {PADDLE_PARAMETERS(.overwritten = true)}},
    {"sigmoid_cross_entropy_with_logits_grad", plan_paddle_loss, run_binary, LOSS_sigmoid_loss,
     .parameters = {PADDLE_PARAMETERS(), OUT_GRAD(.overwritten = true)}},
    {NULL},
};
// clang-format on
