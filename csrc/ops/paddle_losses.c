// The losses that only pylossops.c_ops has, with Paddle's arguments and results.
#include "ops/pointwise.h"
#include "ops/rows.h"

// KL divergence

static const char *const kl_reductions[] = {"none", "sum", "mean", "batchmean", NULL};

// Nothing is ever ignored, so a mean is a sum of scaled terms.
static bool run_kl_divergence(op_call *c) {
    const view *x = &c->x->array;
    int64_t count = c->reduction->integer == REDUCE_MEAN                        ? view_size(x)
                    : c->reduction->integer == REDUCE_BATCH_MEAN && x->ndim > 0 ? x->shape[0]
                                                                                : 1;
    loss_job job;
    start_loss(&job, c, c->log_target->integer ? LOSS_kl_divergence_of_logs : LOSS_kl_divergence);
    job.mean = false;
    job.options[0] = inverse_or_zero((double)count);
    return run_loss_job(c, &job);
}

// Label smoothing

// The gradient is the same op on the upstream gradient, with a prior of 0.
static bool run_smoothing(op_call *c, map_input prior) {
    map_job job = {OP_smoothed_label, compute_dtype(c->x->array.type), &c->x->array,
                   .inputs = {input_from(c, c->x), prior}, .outputs = {&c->results[0].array}};
    copy_options(c, job.attributes);
    return c->ctx.backend->map(&c->ctx, &job);
}

static bool plan_label_smooth_grad(op_call *c) { return require_numbers(c) && declare_like_x(c); }
static bool run_label_smooth_grad(op_call *c) { return run_smoothing(c, (map_input){NULL, 0}); }

static bool plan_label_smooth(op_call *c) {
    view *prior = (view *)&c->weight->array;                          // the call owns its arguments
    if (c->weight->given && prior->ndim == 2 && prior->shape[0] == 1) // also beside a single row
        view_drop_axis(prior, 0);
    return find_class_axis(c, -1) && require_broadcast(c, c->weight, &c->x->array, name_of(c->x)) &&
           plan_label_smooth_grad(c);
}

static bool run_label_smooth(op_call *c) {
    map_input uniform = {NULL, 1 / (double)c->classes.count};
    return run_smoothing(c, c->weight->given ? input_from(c, c->weight) : uniform);
}

// Negative log-likelihood

static bool plan_nll(op_call *c) {
    if (!plan_classes_on_axis_1(c))
        return false;
    if (!c->total_weight->given) // float16 could not hold it
        return declare_result(c, compute_dtype(c->x->array.type), &no_axes);
    return require_broadcast(c, c->total_weight, &no_axes, "a scalar");
}

// Converts a tally's count, or 0 for NULL, where it is. Smoothing by 0 changes no value.
static bool store_count(op_call *c, const view *to, const tally *counted) {
    view count = {counted ? (char *)&counted->count : NULL, DT_FLOAT64, .device = c->ctx.device};
    map_job job = {OP_smoothed_label, to->type, &no_axes, .inputs = {{counted ? &count : NULL}},
                   .outputs = {to}};
    return c->ctx.backend->map(&c->ctx, &job);
}

// The reverse. Any loss's counting pass does that for one element with this sample_weight.
static const tally *tally_of_scalar(op_call *c, const argument *count) {
    loss_job job = {
        LOSS_mse_loss,          compute_dtype(c->x->array.type),       &no_axes,
        .ignored = INFINITY,    .sample_weight = input_from(c, count), .has_sample_weight = true,
        .checked = new_tally(c)};
    return job.checked && c->ctx.backend->loss(&c->ctx, &job) ? job.checked : NULL;
}

// Paddle's total_weight is a mean's denominator, also for a sum, but is 0 without a reduction. The
// gradient divides by the one that it is given.
static bool run_nll(op_call *c) {
    row_work work;
    start_rows(&work, c, ROW_NLL);
    bool is_gradient = c->total_weight->given;
    c->returns_total_weight = !is_gradient;
    if (is_gradient && c->reduction->integer == REDUCE_MEAN) {
        work.job.mean = tally_of_scalar(c, c->total_weight);
        if (!work.job.mean)
            return false;
    }
    return run_row_work(c, &work) &&
           (is_gradient ||
            store_count(c, &c->results[1].array, c->loss->reduced ? work.counted : NULL));
}

// clang-format off
#define PREDICTION(name, ...) {#name, ARRAY, AS(x), __VA_ARGS__}
#define LABELS(name) {#name, ARRAY, AS(target)}
#define KL_OPTIONS NAMED(reduction, CHOICE, .choices = kl_reductions), NAMED(log_target, FLAG)
#define NLL_ARRAYS PREDICTION(input), LABELS(label), CLASS_WEIGHTS("weight")
#define LOSS_OP_OF(name, formula, ...) \
    {name, plan_paddle_loss, run_loss, LOSS_##formula, .parameters = {__VA_ARGS__}}

const op paddle_loss_ops[] = {
    LOSS_OP_OF("bce_loss", paddle_bce_loss,
               PREDICTION(input, .overwritten = true), LABELS(label), VALIDATE),
    LOSS_OP_OF("bce_loss_grad", paddle_bce_loss,
               PREDICTION(input), LABELS(label), OUT_GRAD(.overwritten = true)),
    LOSS_OP_OF("log_loss", paddle_log_loss,
               PREDICTION(input), LABELS(label), NUMBER(epsilon, NOT_NEGATIVE)),
    LOSS_OP_OF("log_loss_grad", paddle_log_loss,
               PREDICTION(input), LABELS(label), OUT_GRAD(), NUMBER(epsilon, NOT_NEGATIVE)),
    LOSS_OP_OF("huber_loss", huber_loss, PREDICTION(input), LABELS(label), NUMBER(delta, POSITIVE)),
    LOSS_OP_OF("hinge_loss", paddle_hinge_loss, PREDICTION(logits), LABELS(labels)),
    LOSS_OP_OF("hinge_loss_grad", paddle_hinge_loss,
               PREDICTION(logits), LABELS(labels), {"loss_grad", UPSTREAM, AS(upstream)}),
    {"kldiv_loss", plan_paddle_loss, run_kl_divergence,
     .parameters = {PREDICTION(x), LABELS(label), KL_OPTIONS}},
    {"kldiv_loss_grad", plan_paddle_loss, run_kl_divergence,
     .parameters = {PREDICTION(x), LABELS(label), OUT_GRAD(), KL_OPTIONS}},
    {"label_smooth", plan_label_smooth, run_label_smooth,
     .parameters = {PREDICTION(label), {"prior_dist", WEIGHTS, AS(weight), .optional = true},
                    NUMBER(epsilon, UNIT_INTERVAL)}},
    {"label_smooth_grad", plan_label_smooth_grad, run_label_smooth_grad,
     .parameters = {PREDICTION(out_grad), NUMBER(epsilon, UNIT_INTERVAL)}},
    {"nll_loss", plan_nll, run_nll,
     .parameters = {NLL_ARRAYS, IGNORED_LABEL_PARAMETER, REDUCTION, VALIDATE}},
    {"nll_loss_grad", plan_nll, run_nll,
     .parameters = {NLL_ARRAYS, NAMED(total_weight, WEIGHTS), OUT_GRAD(), IGNORED_LABEL_PARAMETER,
                    REDUCTION, VALIDATE}},
    {NULL},
};
// clang-format on
