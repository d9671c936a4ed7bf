// The ops of core/activations.h. Their parameters say all that differs between them.
#include "ops/checks.h"

#include <math.h>

// An array's `rule`.
enum { AS_USUAL, NOT_READ, NOT_BROADCAST };

static bool plan(op_call *c) {
    bool fine = true;
    for (int i = 0; fine && c->op->parameters[i].name; i++) {
        const argument *given = &c->arguments[i];
        if (given->spec->kind == UPSTREAM && given->spec->rule != NOT_BROADCAST)
            fine = require_broadcast(c, given, &c->x->array, name_of(c->x));
        else if (given != c->x && is_array_parameter(given->spec))
            fine = require_same_shape(c, given, c->x);
    }
    for (int i = 0; fine && i < arity_of(c->op->formula).outputs; i++)
        fine = declare_like_x(c);
    return fine && require_numbers(c);
}

static bool run(op_call *c) {
    map_job job = {c->op->formula, compute_dtype(c->x->array.type), &c->x->array};
    map_input *input = job.inputs;
    for (int i = 0; c->op->parameters[i].name; i++) {
        const argument *given = &c->arguments[i];
        // In the table, a gradient's formula follows its forward one.
        if (given->spec->kind == FLAG && given->integer)
            job.op = given->spec->rule + arity_of(job.op).arrays - 1;
        else if (is_array_parameter(given->spec) && given->spec->rule != NOT_READ)
            *input++ = given->given ? input_from(c, given) : (map_input){NULL, 0};
    }
    copy_options(c, job.attributes);
    if (job.op == OP_softplus_forward && fabs(job.attributes[0]) < SMALL_BETA)
        job.op = OP_softplus_of_small_beta;
    if (job.op == OP_softplus_forward && job.attributes[0] == 1 && job.attributes[1] >= 0)
        job.op = OP_softplus_of_unit_beta;
    for (int i = 0; i < c->result_count; i++)
        job.outputs[i] = &c->results[i].array;
    return c->ctx.backend->map(&c->ctx, &job);
}

// clang-format off
#define SWITCH_TO(variant, name) {#name, FLAG, .rule = OP_##variant##_forward}
#define SAVED(name) {#name, ARRAY, AS(x)}
#define GRADIENT(name) {#name, UPSTREAM}
#define SECOND_ORDER(saved) SAVED(saved), GRADIENT(grad_out), GRADIENT(grad_x_grad)
#define THIRD_ORDER(saved) \
    SECOND_ORDER(saved), {"y_grad_grad", UPSTREAM, .optional = true}, \
    {"grad_out_grad_grad", UPSTREAM, .optional = true}

#define FROM_x SAVED(x), {"out_grad", UPSTREAM, .overwritten = true}
#define FROM_y SAVED(y), {"out_grad", UPSTREAM, .overwritten = true}
// If y is left out, alpha is taken for out_grad, and must not pass for a gradient.
#define FROM_x_beside_y \
    SAVED(x), {"y", ARRAY, .optional = true, .rule = NOT_READ}, \
    {"out_grad", UPSTREAM, .overwritten = true, .rule = NOT_BROADCAST}

#define DEFINE_OP(name, formula, ...) {name, plan, run, formula, .parameters = {__VA_ARGS__}},
#define DEFINE_ACTIVATION(X, name, saved, attributes, ...) \
    DEFINE_OP(#name, OP_##name##_forward, NAMED(x, ARRAY, .overwritten = true), __VA_ARGS__) \
    DEFINE_OP(#name "_grad", OP_##name##_grad, FROM_##saved, __VA_ARGS__)
#define DEFINE_HIGHER_ORDER(X, name, arrays, attributes, outputs, ...) \
    DEFINE_OP(#name, OP_##name, __VA_ARGS__)

const op activation_ops[] = {
    ACTIVATIONS(DEFINE_ACTIVATION, )
    HIGHER_ORDER_GRADIENTS(DEFINE_HIGHER_ORDER, )
    {NULL},
};

#define DEFINE_PADDLE_GRADIENT(X, name, arrays, attributes, outputs, ...) \
    DEFINE_OP(#name, OP_paddle_##name, __VA_ARGS__)

const op paddle_gradient_ops[] = {PADDLE_GRADIENTS(DEFINE_PADDLE_GRADIENT, ) {NULL}};
// clang-format on
