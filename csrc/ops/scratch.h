// Small arrays that an op makes for its jobs. Each function takes the shape from `made`, and gives
// it dense memory on the call's device.
#pragma once

#include "ops/call.h"

static inline bool multiply_into_scratch(op_call *c, view *made, dtype type, map_input a,
                                         map_input b) {
    made->type = type;
    made->swapped = false;
    made->device = c->ctx.device;
    int64_t bytes = lay_out_densely(made, NULL);
    made->data = c->ctx.backend->scratch(&c->ctx, bytes < 0 ? TOO_MANY_BYTES : bytes);
    map_job job = {OP_product, type, made, .inputs = {a, b}, .outputs = {made}};
    return made->data && c->ctx.backend->map(&c->ctx, &job);
}

static inline bool fill_scratch(op_call *c, view *made, dtype type, double value) {
    return multiply_into_scratch(c, made, type, (map_input){NULL, value}, (map_input){NULL, 1});
}

// In float64, where no two float32 weights underflow.
static inline bool multiply_weights(op_call *c, view *made, const view *a, const view *b) {
    return multiply_into_scratch(c, made, DT_FLOAT64, (map_input){a}, (map_input){b});
}
