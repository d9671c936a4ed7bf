// Each row's log-probability of its label and its entropy, and the gradient of both.
#include "ops/rows.h"

static bool plan_tokens(op_call *c, view *rows) {
    if (!find_class_axis(c, c->axis->integer) || !require_targets(c, false))
        return false;
    shape_of_rows(rows, c, false);
    return require_numbers(c);
}

static bool plan_outputs(op_call *c) {
    view rows;
    dtype type = compute_dtype(c->x->array.type);
    return plan_tokens(c, &rows) && declare_loss(c, type, &rows) && declare_result(c, type, &rows);
}

static bool run_outputs(op_call *c) {
    row_work work;
    view entropies;
    start_rows(&work, c, ROW_TOKEN_LOG_PROBS);
    work.job.second_outputs = with_class_axes(&entropies, &c->results[1].array, &work.job, false);
    return run_row_work(c, &work);
}

static bool plan_gradient(op_call *c) {
    view rows;
    bool fits = plan_tokens(c, &rows) &&
                require_broadcast(c, c->upstream, &rows, "the log-probabilities") &&
                require_broadcast(c, c->second_upstream, &rows, "the entropies");
    c->output = fits ? declare_like_x(c) : NULL;
    return c->output != NULL;
}

static map_input upstream_or_zero(view *storage, const op_call *c, const argument *given,
                                  const row_job *job) {
    map_input input = given->given ? input_from(c, given) : (map_input){NULL, 0};
    input.array = with_class_axes(storage, input.array, job, false);
    return input;
}

static bool run_gradient(op_call *c) {
    row_work work;
    view second;
    start_rows(&work, c, ROW_TOKEN_LOG_PROBS);
    work.job.upstream = upstream_or_zero(&work.upstream, c, c->upstream, &work.job);
    work.job.second_upstream = upstream_or_zero(&second, c, c->second_upstream, &work.job);
    return run_row_work(c, &work);
}

// clang-format off
#define OPERANDS {"logits", ARRAY, AS(x)}, NAMED(target, ARRAY)
#define OPTIONS TEMPERATURE, SOFTCAP, IGNORED_LABEL_PARAMETER, NAMED(axis, INTEGER), VALIDATE
const op token_ops[] = {
    {"token_log_probs", plan_outputs, run_outputs, .parameters = {OPERANDS, OPTIONS}},
    {"token_log_probs_grad", plan_gradient, run_gradient,
     .parameters = {OPERANDS, {"log_prob_grad", UPSTREAM, AS(upstream), .optional = true},
                    {"entropy_grad", UPSTREAM, AS(second_upstream), .optional = true}, OPTIONS}},
    {NULL},
};
// clang-format on
