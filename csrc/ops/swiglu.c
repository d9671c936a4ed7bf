// silu(x) y and its gradients, for two arrays or for the two halves of one.
#include "ops/checks.h"

// One of the two halves of the last axis.
static const view *half_of(view *half, const view *whole, int number) {
    int last = whole->ndim - 1;
    view_assign(half, whole);
    half->shape[last] /= 2;
    if (half->data) // an empty array or a dry run may have none
        half->data += number * half->shape[last] * half->strides[last];
    return half;
}

static bool plan(op_call *c) {
    const view *x = &c->x->array;
    const argument *y = c->target;
    if (!y->given && (x->ndim == 0 || x->shape[x->ndim - 1] % 2))
        return fail(&c->failed, VALUE_ERROR,
                    "x has shape %s, expected a last axis of even size, as y is None",
                    shape_text(x).text);
    view half;
    const view *product = y->given ? x : half_of(&half, x, 0);
    if (!require_same_shape(c, y, c->x) ||
        !require_broadcast(c, c->upstream, product, "the result of swiglu"))
        return false;
    if (!c->upstream->given)
        return declare_result(c, result_dtype(x->type), product);
    return declare_like_x(c) && (!y->given || declare_like_x(c));
}

static bool run(op_call *c) {
    const view *x = &c->x->array;
    map_job job = {
        c->op->formula, compute_dtype(x->type), x,
        .inputs = {input_from(c, c->x), input_from(c, c->target), input_from(c, c->upstream)}};
    view inputs[2];
    view outputs[2];
    for (int i = 0; i < arity_of(job.op).outputs; i++)
        job.outputs[i] = c->upstream->given && !c->target->given
                             ? half_of(&outputs[i], &c->results[0].array, i)
                             : &c->results[i].array;
    for (int i = 0; !c->target->given && i < 2; i++)
        job.shape = job.inputs[i].array = half_of(&inputs[i], x, i);
    return c->ctx.backend->map(&c->ctx, &job);
}

// clang-format off
#define FACTORS NAMED(x, ARRAY), {"y", ARRAY, AS(target), .optional = true}

const op swiglu_ops[] = {
    {"swiglu", plan, run, OP_swiglu_forward, .parameters = {FACTORS}},
    {"swiglu_grad", plan, run, OP_swiglu_grad, .parameters = {FACTORS, OUT_GRAD()}},
    {NULL},
};
// clang-format on
