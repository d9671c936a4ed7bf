// Helps ops to fill in a map_job.
#pragma once

#include "ops/call.h"

// An argument as an input; 1 if it is not given. A single value on the host becomes a constant,
// which spares a GPU the copy.
static inline map_input input_from(const op_call *c, int index) {
    const view *array = array_argument(c, index);
    if (!c->arguments[index].given)
        return (map_input){NULL, 1};
    if (array->device == HOST && view_size(array) == 1)
        return (map_input){NULL, element_value(array->data, array->type, array->swapped)};
    return (map_input){array, 0};
}

// Starts a job over the main operand's elements.
static inline map_job map_over_main(const op_call *c, elementwise_op formula) {
    const view *main = main_operand(c);
    return (map_job){.op = formula, .compute = compute_dtype(main->type), .shape = main};
}

static inline bool run_map(op_call *c, const map_job *job) {
    return c->place.backend->map(&c->place, job);
}
