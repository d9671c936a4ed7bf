// The ops of core/activations.h. Their parameters say all that differs between them.
#include "ops/checks.h"
#include "ops/map.h"

#include <math.h>

// A parameter's `detail`, for a number and for an array.
enum { ANY, NOT_ZERO, NOT_NEGATIVE, NOT_BELOW_PREVIOUS };
enum { AS_USUAL, NOT_READ, NOT_BROADCAST };

static bool require_attribute(op_call *c, int index) {
    double value = c->arguments[index].real;
    int rule = c->op->parameters[index].detail;
    bool is_float32 = compute_dtype(array_argument(c, 0)->type) == DT_FLOAT32;
    const char *expected = NULL;
    if (isnan(value))
        expected = "a number";
    else if (rule == NOT_ZERO && fabs(value) < (is_float32 ? 0x1p-126 : 0x1p-1022))
        expected = "a value that is neither 0 nor subnormal";
    else if (rule == NOT_NEGATIVE && value < 0)
        expected = "0 or more";
    else if (rule == NOT_BELOW_PREVIOUS && value < c->arguments[index - 1].real)
        return fail(&c->failed, VALUE_ERROR, "%s is %s, expected at most %s, which is %s",
                    parameter_name(c, index - 1),
                    number_text(c->arguments[index - 1].real, DT_FLOAT64).text,
                    parameter_name(c, index), number_text(value, DT_FLOAT64).text);
    return !expected ||
           fail(&c->failed, VALUE_ERROR, "%s is %s, expected %s", parameter_name(c, index),
                number_text(value, DT_FLOAT64).text, expected);
}

static bool require_argument(op_call *c, int index) {
    const parameter *spec = &c->op->parameters[index];
    if (spec->kind == REAL)
        return require_attribute(c, index);
    if (spec->kind == UPSTREAM && spec->detail != NOT_BROADCAST)
        return require_broadcast(c, index, array_argument(c, 0), parameter_name(c, 0));
    return spec->kind == FLAG || require_same_shape(c, index, 0);
}

static bool plan_activation(op_call *c) {
    const view *x = array_argument(c, 0);
    bool fine = true;
    for (int i = 1; fine && c->op->parameters[i].name; i++)
        fine = require_argument(c, i);
    for (int i = 0; fine && i < arity_of(c->op->variant).outputs; i++)
        fine = declare_result(c, result_dtype(x->type), x);
    return fine;
}

static bool run_activation(op_call *c) {
    map_job job = map_over_main(c, c->op->variant);
    map_input *input = job.inputs;
    double *attribute = job.attributes;
    for (int i = 0; c->op->parameters[i].name; i++) {
        const parameter *spec = &c->op->parameters[i];
        const argument *value = &c->arguments[i];
        if (spec->kind == REAL)
            *attribute++ = value->real;
        else if (spec->kind == FLAG) // a gradient's formula follows its forward one in the table
            job.op = value->integer ? spec->detail + arity_of(job.op).arrays - 1 : (int)job.op;
        else if (spec->detail != NOT_READ)
            *input++ = value->given ? input_from(c, i) : (map_input){NULL, 0};
    }
    for (int i = 0; i < c->result_count; i++)
        job.outputs[i] = &c->results[i].array;
    return run_map(c, &job);
}

// clang-format off
#define NUMBER(name, rule) {#name, REAL, .detail = (rule)}
#define SWITCH_TO(variant, name) {#name, FLAG, .detail = OP_##variant##_forward}
#define SAVED(name) {#name, ARRAY}
#define GRADIENT(name) {#name, UPSTREAM}
#define SECOND_ORDER(saved) SAVED(saved), GRADIENT(grad_out), GRADIENT(grad_x_grad)
#define THIRD_ORDER(saved) \
    SECOND_ORDER(saved), {"y_grad_grad", UPSTREAM, .optional = true}, \
    {"grad_out_grad_grad", UPSTREAM, .optional = true}

#define FROM_x SAVED(x), GRADIENT(out_grad)
#define FROM_y SAVED(y), GRADIENT(out_grad)
// If y is left out, alpha lands in out_grad's place, where it must not pass for a gradient.
#define FROM_x_beside_y \
    SAVED(x), {"y", ARRAY, .optional = true, .detail = NOT_READ}, \
    {"out_grad", UPSTREAM, .detail = NOT_BROADCAST}

#define DEFINE_OP(name, formula, ...) \
    {name, plan_activation, run_activation, .variant = (formula), .parameters = {__VA_ARGS__}},
#define DEFINE_ACTIVATION(X, name, saved, attributes, ...) \
    DEFINE_OP(#name, OP_##name##_forward, SAVED(x), __VA_ARGS__) \
    DEFINE_OP(#name "_grad", OP_##name##_grad, FROM_##saved, __VA_ARGS__)
#define DEFINE_HIGHER_ORDER(X, name, arrays, attributes, outputs, ...) \
    DEFINE_OP(#name, OP_##name, __VA_ARGS__)

const op activation_ops[] = {
    ACTIVATIONS(DEFINE_ACTIVATION, )
    HIGHER_ORDER_GRADIENTS(DEFINE_HIGHER_ORDER, )
    {NULL},
};
// clang-format on
