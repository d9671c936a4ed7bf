// Sigmoid cross-entropy: Paddle's op, its gradient, and the fused training loss.
#include "ops/checks.h"
#include "ops/map.h"

#include <math.h>

enum { LOGITS, LABELS };                     // the first parameters of each op here
enum { SCALE, IGNORED, OUTSIDE, SMOOTHING }; // the attributes of their formulas

enum { BINARY_POS_WEIGHT = 2, BINARY_WEIGHT };

// No label is within 1e-5 of infinity, not even an infinite one.
static double ignored_label(const argument *ignore_index) {
    return ignore_index->given ? ignore_index->real : INFINITY;
}

// A pass over the labels alone, which counts and checks them as `job` would.
static map_job counting_pass(const op_call *c, const map_job *job, bool validate) {
    map_job pass = map_over_main(c, OP_count_labels);
    pass.shape = array_argument(c, LABELS);
    pass.inputs[0] = job->inputs[LABELS];
    pass.inputs[1] = validate ? job->inputs[BINARY_WEIGHT] : (map_input){NULL, 1};
    pass.attributes[IGNORED] = job->attributes[IGNORED];
    pass.attributes[OUTSIDE] = validate ? NAN : 1;
    pass.counted = job->counted;
    return pass;
}

static bool require_good_labels(op_call *c, const map_job *job) {
    int64_t position = NO_POSITION;
    if (!read_first_bad(c, job->counted, &position))
        return false;
    if (position == NO_POSITION)
        return true;
    map_job search = counting_pass(c, job, true);
    search.in_c_order = true;
    return run_map(c, &search) && read_position(c, job->counted, LABELS, &position) &&
           refuse_element(c, LABELS, position, "a value in [0, 1], or ignore_index");
}

// Runs `job`, with its results divided by the number of labels not ignored if `divide` is set.
static bool run_counted(op_call *c, map_job *job, bool divide, bool validate) {
    job->attributes[SCALE] = 1;
    if (!divide && !validate && !job->sum)
        return run_map(c, job);
    job->counted = c->place.backend->scratch(&c->place, sizeof(tally));
    if (!job->counted)
        return false;

    if (c->in_place && (divide || validate)) {
        map_job count = counting_pass(c, job, validate);
        job->divide_by_count = divide;
        return run_map(c, &count) && (!validate || require_good_labels(c, job)) && run_map(c, job);
    }
    if (divide) {
        // Most batches ignore nothing. Guessing so reads the labels once instead of twice.
        map_job guess = *job;
        guess.is_guess = true;
        guess.attributes[SCALE] = inverse_or_zero((double)view_size(job->shape));
        bool plain_labels_count = !(fabs(job->attributes[IGNORED] - 0.5) < 0.52);
        if (job->op == OP_binary_loss_and_grad && plain_labels_count)
            guess.op = OP_binary_loss_and_grad_guess;
        map_job count = counting_pass(c, job, validate);
        count.is_correction = job->is_correction = job->divide_by_count = true;
        if (!run_map(c, &guess) || !run_map(c, &count))
            return false;
    }
    return run_map(c, job) && (!validate || require_good_labels(c, job));
}

// Paddle's op and its gradient

enum { POS_WEIGHT = 2, NORMALIZE, IGNORE_INDEX, MODE, OUT_GRAD };
enum { FORWARD, BACKWARD };

static const char *const mode_names[] = {"standard", "paddle_op", "paddle_op_2023", NULL};

static bool plan_paddle(op_call *c) {
    const view *x = array_argument(c, LOGITS);
    return require_same_shape(c, LABELS, LOGITS) && require_broadcast(c, POS_WEIGHT, x, "x") &&
           (c->op->variant == FORWARD || require_broadcast(c, OUT_GRAD, x, "x")) &&
           declare_result(c, result_dtype(x->type), x);
}

static bool run_paddle(op_call *c) {
    // Without a weight, and then for each mode.
    static const elementwise_op formulas[][4] = {
        [FORWARD] = {OP_sigmoid_loss, OP_sigmoid_loss_weighted, OP_sigmoid_loss_paddle_op,
                     OP_sigmoid_loss_paddle_op_2023},
        [BACKWARD] = {OP_sigmoid_loss_grad, OP_sigmoid_loss_grad_weighted,
                      OP_sigmoid_loss_grad_paddle_op, OP_sigmoid_loss_grad_paddle_op_2023},
    };
    int64_t column = c->arguments[POS_WEIGHT].given ? 1 + c->arguments[MODE].integer : 0;
    map_job job = map_over_main(c, formulas[c->op->variant][column]);
    map_input *input = job.inputs;
    *input++ = input_from(c, LOGITS);
    *input++ = input_from(c, LABELS);
    if (c->op->variant == BACKWARD)
        *input++ = input_from(c, OUT_GRAD);
    *input = input_from(c, POS_WEIGHT);
    job.attributes[IGNORED] = ignored_label(&c->arguments[IGNORE_INDEX]);
    job.outputs[0] = &c->results[0].array;
    bool normalize = c->arguments[NORMALIZE].integer;
    // Only counting kernels read labels of another dtype at full speed on a GPU.
    if (job.op == OP_sigmoid_loss && !normalize && !isnan(job.attributes[IGNORED]) &&
        array_argument(c, LABELS)->type == job.shape->type) {
        job.op = OP_sigmoid_loss_plain;
        job.attributes[0] = job.attributes[IGNORED];
        return run_map(c, &job);
    }
    return run_counted(c, &job, normalize, false);
}

// The training loss

enum {
    BINARY_OUT_GRAD = BINARY_WEIGHT + 1,
    BINARY_IGNORE_INDEX,
    BINARY_SMOOTHING,
    BINARY_REDUCTION,
    BINARY_RETURN_GRAD,
    BINARY_VALIDATE,
};

static bool plan_binary(op_call *c) {
    const view *logits = array_argument(c, LOGITS);
    dtype loss_type = compute_dtype(logits->type);
    bool reduces = c->arguments[BINARY_REDUCTION].integer != REDUCE_NONE;
    warn_of_unused_upstream(c, BINARY_OUT_GRAD, BINARY_RETURN_GRAD);
    return require_same_shape(c, LABELS, LOGITS) &&
           require_broadcast(c, BINARY_WEIGHT, logits, "logits") &&
           require_broadcast(c, BINARY_POS_WEIGHT, logits, "logits") &&
           require_unit_interval(c, BINARY_SMOOTHING) &&
           (reduces ? declare_reduced(c, loss_type) : declare_result(c, loss_type, logits)) &&
           require_broadcast(c, BINARY_OUT_GRAD, &c->results[0].array, "the loss") &&
           (!c->arguments[BINARY_RETURN_GRAD].integer ||
            declare_result(c, result_dtype(logits->type), logits));
}

static bool run_binary(op_call *c) {
    static const elementwise_op formulas[2][2] = {
        {OP_binary_loss, OP_binary_loss_weighted},
        {OP_binary_loss_and_grad, OP_binary_loss_and_grad_weighted},
    };
    const argument *given = c->arguments;
    bool with_grad = given[BINARY_RETURN_GRAD].integer;
    bool validate = given[BINARY_VALIDATE].integer;
    bool weighted = given[BINARY_POS_WEIGHT].given || given[BINARY_WEIGHT].given ||
                    given[BINARY_OUT_GRAD].given || given[BINARY_SMOOTHING].real != 0;

    map_job job = map_over_main(c, formulas[with_grad][weighted]);
    for (int index = LOGITS; index <= BINARY_OUT_GRAD; index++)
        job.inputs[index] = input_from(c, index);
    job.attributes[IGNORED] = ignored_label(&given[BINARY_IGNORE_INDEX]);
    job.attributes[OUTSIDE] = validate ? NAN : 1;
    job.attributes[SMOOTHING] = given[BINARY_SMOOTHING].real;
    if (c->results[0].reduced)
        job.sum = &c->results[0].array;
    else
        job.outputs[0] = &c->results[0].array;
    if (with_grad)
        job.outputs[1] = &c->results[1].array;
    job.mean = given[BINARY_REDUCTION].integer == REDUCE_MEAN;
    return run_counted(c, &job, job.mean && with_grad, validate);
}

#define PADDLE_PARAMETERS                                                      \
    {"x", ARRAY}, {"label", ARRAY}, {"pos_weight", WEIGHTS, .optional = true}, \
        {"normalize", FLAG}, {"ignore_index", REAL, .optional = true}, {       \
        "pos_weight_mode", CHOICE, .choices = mode_names                       \
    }

const op sigmoid_loss_ops[] = {
    {"sigmoid_cross_entropy_with_logits", plan_paddle, run_paddle,
     .parameters = {PADDLE_PARAMETERS}},
    {"sigmoid_cross_entropy_with_logits_", plan_paddle, run_paddle, .overwrites = true,
     .parameters = {PADDLE_PARAMETERS}},
    {"sigmoid_cross_entropy_with_logits_grad", plan_paddle, run_paddle, .variant = BACKWARD,
     .parameters = {PADDLE_PARAMETERS, {"out_grad", UPSTREAM}}},
    {"binary_cross_entropy_with_logits", plan_binary, run_binary,
     .parameters = {{"logits", ARRAY},
                    {"target", ARRAY},
                    {"pos_weight", WEIGHTS, .optional = true},
                    {"weight", WEIGHTS, .optional = true},
                    {"out_grad", UPSTREAM, .optional = true},
                    {"ignore_index", REAL, .optional = true},
                    {"label_smoothing", REAL},
                    {"reduction", CHOICE, .choices = reduction_names},
                    {"return_grad", FLAG},
                    {"validate", FLAG}}},
    {NULL},
};
