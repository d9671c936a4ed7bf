// Softmax and its losses, as the training loss, Paddle and ONNX each present the row ops.
#include "ops/rows.h"

static bool run(op_call *c) { return run_rows(c, formula_of(c)); }

// In a gradient, out_grad has a value for each class, as a target does.
static bool plan_softmax(op_call *c) {
    c->classes.probabilities = c->target->given;
    c->output = declare_like_x(c);
    return c->output && find_class_axis(c, c->axis->integer) &&
           require_broadcast(c, c->target, &c->x->array, name_of(c->x));
}

// sum(out_grad * log_softmax) is minus the loss for the target out_grad.
static bool run_log_softmax_grad(op_call *c) {
    row_work work;
    start_rows(&work, c, ROW_FROM_LOG_SOFTMAX);
    work.job.upstream.constant = -1;
    return run_row_job(c, &work.job);
}

static bool plan_training(op_call *c) {
    return find_class_axis(c, c->axis->integer) && plan_cross_entropy(c, true);
}

static bool plan_paddle(op_call *c) {
    return find_class_axis(c, c->axis->integer) && plan_paddle_pair(c);
}

static bool run_paddle(op_call *c) {
    return c->use_softmax->integer
               ? run(c)
               : run_rows(c, c->upstream->given ? ROW_LOG_LOSS_GRAD : ROW_LOG_LOSS);
}

// clang-format off
#define AXIS NAMED(axis, INTEGER)
#define SOFTMAX_GRAD_PARAMETERS \
    {"y", ARRAY, AS(x)}, {"out_grad", UPSTREAM, AS(target), .as_array = true}, AXIS
#define PADDLE_OPTIONS \
    NAMED(soft_label, FLAG), NAMED(use_softmax, FLAG), {"numeric_stable_mode", FLAG}, \
    IGNORED_LABEL_PARAMETER, AXIS, VALIDATE
#define ONNX_ARRAYS(main) {main, ARRAY, AS(x)}, {"labels", ARRAY, AS(target)}, CLASS_WEIGHTS("weights")

const op softmax_ops[] = {
    {"softmax", plan_softmax, run, ROW_SOFTMAX,
     .parameters = {NAMED(x, ARRAY, .overwritten = true), AXIS}},
    {"log_softmax", plan_softmax, run, ROW_LOG_SOFTMAX, .parameters = {NAMED(x, ARRAY), AXIS}},
    {"softmax_grad", plan_softmax, run, ROW_SOFTMAX_GRAD, .parameters = {SOFTMAX_GRAD_PARAMETERS}},
    {"log_softmax_grad", plan_softmax, run_log_softmax_grad, .parameters = {SOFTMAX_GRAD_PARAMETERS}},
    {"cross_entropy", plan_training, run, ROW_CROSS_ENTROPY,
     .parameters = {CROSS_ENTROPY_PARAMETERS, NAMED(return_hess, FLAG), AXIS}},
    {"cross_entropy_with_softmax", plan_paddle, run_paddle, ROW_SOFTMAX,
     .parameters = {{"logits", ARRAY, AS(x), .overwritten = true}, {"label", ARRAY, AS(target)},
                    PADDLE_OPTIONS}},
    {"cross_entropy_with_softmax_grad", plan_paddle, run_paddle, ROW_FROM_SOFTMAX,
     .parameters = {{"label", ARRAY, AS(target)}, {"softmax", ARRAY, AS(x), .overwritten = true},
                    {"loss_grad", UPSTREAM, AS(upstream)}, PADDLE_OPTIONS}},
    {"softmax_cross_entropy_loss", plan_classes_on_axis_1, run, ROW_LOG_SOFTMAX,
     .parameters = {ONNX_ARRAYS("scores"), REDUCTION, IGNORED_LABEL_PARAMETER,
                    NAMED(return_log_prob, FLAG), VALIDATE}},
    {"softmax_cross_entropy_loss_grad", plan_classes_on_axis_1, run, ROW_FROM_LOG_SOFTMAX,
     .parameters = {ONNX_ARRAYS("log_prob"), OUT_GRAD(), REDUCTION, IGNORED_LABEL_PARAMETER, VALIDATE}},
    {NULL},
};
// clang-format on
