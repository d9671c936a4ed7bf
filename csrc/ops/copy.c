// A plain copy. With out= and device= it moves any array anywhere, which is all DeviceArray needs.
#include "ops/call.h"

static bool plan_copy(op_call *c) {
    return declare_result(c, array_argument(c, 0)->type, array_argument(c, 0));
}

static bool run_copy(op_call *c) {
    return c->place.backend->copy(&c->place, &c->results[0].array, array_argument(c, 0));
}

const op copy_ops[] = {
    {"to_device", plan_copy, run_copy, .parameters = {{"a", ARRAY}}},
    {"numpy", plan_copy, run_copy, .parameters = {{"self", ARRAY}}},
    {NULL},
};
