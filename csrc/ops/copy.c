// A plain copy. With out= and device= it moves any array anywhere, which is all DeviceArray needs.
#include "ops/call.h"

static bool plan(op_call *c) { return declare_result(c, c->x->array.type, &c->x->array); }

static bool run(op_call *c) {
    return c->ctx.backend->copy(&c->ctx, &c->results[0].array, &c->x->array);
}

const op copy_ops[] = {
    {"to_device", plan, run, .parameters = {{"a", ARRAY, AS(x)}}},
    {"numpy", plan, run, .parameters = {{"self", ARRAY, AS(x)}}},
    {NULL},
};
