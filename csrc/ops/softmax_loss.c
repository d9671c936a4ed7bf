// Softmax and its losses: Paddle's and ONNX's, as front ends of one engine.
#include "ops/rows.h"

// softmax and log_softmax, whose variant is what they emit

static bool plan_softmax(op_call *c) {
    return find_class_axis(c, c->arguments[1].integer) && declare_like_main(c);
}

static bool run_forward(op_call *c) {
    row_work work;
    start_rows(&work, c, FROM_LOGITS, c->op->variant);
    work.job.emitted = &c->results[0].array;
    return run_rows(c, &work, false);
}

// Their gradients, whose variant is what they were given

static bool plan_softmax_grad(op_call *c) {
    return find_class_axis(c, c->arguments[2].integer) &&
           require_broadcast(c, 1, array_argument(c, 0), "y") && declare_like_main(c);
}

static bool run_softmax_grad(op_call *c) {
    row_work work;
    start_rows(&work, c, c->op->variant, EMIT_GRADIENT);
    work.job.target = array_argument(c, 1);
    work.job.upstream.constant = -1; // log_softmax is minus the loss for soft labels
    work.job.emitted = &c->results[0].array;
    return run_rows(c, &work, false);
}

// Paddle's loss. Its gradient has (label, softmax, loss_grad) where this has (logits, label), and
// the variant is the place of the options that follow.

enum { PADDLE_FORWARD = 2, PADDLE_BACKWARD = 3, LOSS_GRAD = 2 };
enum { SOFT_LABEL, USE_SOFTMAX, STABLE_MODE, PADDLE_IGNORE_INDEX, PADDLE_AXIS, PADDLE_VALIDATE };

static bool plan_paddle(op_call *c) {
    const argument *options = c->arguments + c->op->variant;
    int label = 1 - c->op->main;
    if (!find_class_axis(c, options[PADDLE_AXIS].integer) ||
        !(options[SOFT_LABEL].integer ? require_same_shape(c, label, c->op->main)
                                      : require_labels(c, label)) ||
        !declare_like_main(c))
        return false;
    warn_of_unused_ignore_index(c, &options[PADDLE_IGNORE_INDEX], options[SOFT_LABEL].integer);
    view loss;
    shape_of_rows(&loss, c, true);
    return c->op->variant == PADDLE_FORWARD ? declare_result(c, c->results[0].array.type, &loss)
                                            : require_broadcast(c, LOSS_GRAD, &loss, "the loss");
}

static bool run_paddle(op_call *c) {
    const argument *options = c->arguments + c->op->variant;
    int label = 1 - c->op->main;
    bool normalises = options[USE_SOFTMAX].integer;
    row_work work;
    if (c->op->variant == PADDLE_FORWARD) {
        start_rows(&work, c, normalises ? FROM_LOGITS : FROM_PROBABILITIES,
                   normalises ? EMIT_SOFTMAX : EMIT_COPY);
        use_loss(&work, &c->results[1], true);
    } else {
        start_rows(&work, c, normalises ? FROM_SOFTMAX : FROM_PROBABILITIES, EMIT_GRADIENT);
        use_upstream(&work, c, LOSS_GRAD, true);
    }
    if (options[SOFT_LABEL].integer)
        work.job.target = array_argument(c, label);
    else
        use_labels(&work, c, label, &options[PADDLE_IGNORE_INDEX]);
    work.job.emitted = &c->results[0].array;
    return run_rows(c, &work, options[PADDLE_VALIDATE].integer);
}

// ONNX's loss and its gradient

enum {
    SCORES,
    LABELS,
    CLASS_WEIGHTS,
    ONNX_REDUCTION,
    ONNX_IGNORE_INDEX,
    RETURN_LOG_PROB,
    ONNX_VALIDATE
};
// The gradient has out_grad in the reduction's place, which moves the next two along.
enum { ONNX_FORWARD, ONNX_BACKWARD, ONNX_OUT_GRAD = ONNX_REDUCTION };

static bool plan_onnx(op_call *c) {
    const view *scores = array_argument(c, SCORES);
    if (scores->ndim < 2)
        return fail(&c->failed, VALUE_ERROR, "%s has shape %s, expected (N, C) or (N, C, D1, ...)",
                    parameter_name(c, SCORES), shape_text(scores).text);
    if (!find_class_axis(c, 1) || !require_labels(c, LABELS) ||
        !require_class_weights(c, CLASS_WEIGHTS))
        return false;
    int64_t how = c->arguments[ONNX_REDUCTION + c->op->variant].integer;
    view loss;
    shape_of_loss(&loss, c, how);
    if (c->op->variant == ONNX_BACKWARD)
        return require_broadcast(c, ONNX_OUT_GRAD, &loss, "the loss") && declare_like_main(c);
    return declare_loss(c, result_dtype(scores->type), &loss, how) &&
           (!c->arguments[RETURN_LOG_PROB].integer || declare_like_main(c));
}

static bool run_onnx(op_call *c) {
    row_work work;
    if (c->op->variant == ONNX_BACKWARD) {
        start_rows(&work, c, FROM_LOG_SOFTMAX, EMIT_GRADIENT);
        use_upstream(&work, c, ONNX_OUT_GRAD, false);
    } else {
        start_rows(&work, c, FROM_LOGITS, c->result_count > 1 ? EMIT_LOG_SOFTMAX : EMIT_NOTHING);
        use_loss(&work, &c->results[0], false);
    }
    if (work.job.output != EMIT_NOTHING)
        work.job.emitted = &c->results[c->result_count - 1].array;
    use_labels(&work, c, LABELS, &c->arguments[ONNX_IGNORE_INDEX + c->op->variant]);
    use_class_weights(&work, c, CLASS_WEIGHTS);
    work.job.mean = c->arguments[ONNX_REDUCTION + c->op->variant].integer == REDUCE_MEAN;
    return run_rows(c, &work, c->arguments[ONNX_VALIDATE].integer);
}

// clang-format off
#define SOFTMAX_GRAD_PARAMETERS {"y", ARRAY}, {"out_grad", UPSTREAM, .as_array = true}, {"axis", INTEGER}
#define PADDLE_OPTIONS \
    {"soft_label", FLAG}, {"use_softmax", FLAG}, {"numeric_stable_mode", FLAG}, IGNORE_PARAMETER, \
    {"axis", INTEGER}, {"validate", FLAG}

const op softmax_loss_ops[] = {
    {"softmax", plan_softmax, run_forward, .variant = EMIT_SOFTMAX,
     .parameters = {{"x", ARRAY}, {"axis", INTEGER}}},
    {"log_softmax", plan_softmax, run_forward, .variant = EMIT_LOG_SOFTMAX,
     .parameters = {{"x", ARRAY}, {"axis", INTEGER}}},
    {"softmax_grad", plan_softmax_grad, run_softmax_grad, .variant = THROUGH_SOFTMAX,
     .parameters = {SOFTMAX_GRAD_PARAMETERS}},
    {"log_softmax_grad", plan_softmax_grad, run_softmax_grad, .variant = FROM_LOG_SOFTMAX,
     .parameters = {SOFTMAX_GRAD_PARAMETERS}},
    {"cross_entropy_with_softmax", plan_paddle, run_paddle, .variant = PADDLE_FORWARD,
     .parameters = {{"logits", ARRAY}, {"label", ARRAY}, PADDLE_OPTIONS}},
    {"cross_entropy_with_softmax_grad", plan_paddle, run_paddle, .main = 1,
     .variant = PADDLE_BACKWARD,
     .parameters = {{"label", ARRAY}, {"softmax", ARRAY}, {"loss_grad", UPSTREAM}, PADDLE_OPTIONS}},
    {"softmax_cross_entropy_loss", plan_onnx, run_onnx, .variant = ONNX_FORWARD,
     .parameters = {{"scores", ARRAY}, {"labels", ARRAY}, CLASS_WEIGHTS_PARAMETER("weights"),
                    REDUCTION_PARAMETER, IGNORE_PARAMETER, {"return_log_prob", FLAG},
                    {"validate", FLAG}}},
    {"softmax_cross_entropy_loss_grad", plan_onnx, run_onnx, .variant = ONNX_BACKWARD,
     .parameters = {{"log_prob", ARRAY}, {"labels", ARRAY}, CLASS_WEIGHTS_PARAMETER("weights"),
                    {"out_grad", UPSTREAM}, REDUCTION_PARAMETER, IGNORE_PARAMETER,
                    {"validate", FLAG}}},
    {NULL},
};
// clang-format on
