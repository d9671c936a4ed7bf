// Helps ops to fill in a map_job.
#pragma once

#include "ops/call.h"

#include <float.h>
#include <math.h>

// An argument as an input; 1 if it is not given. A single value on the host becomes a constant,
// which spares a GPU the copy.
static inline map_input input_from(const op_call *c, int index) {
    const view *array = array_argument(c, index);
    if (!c->arguments[index].given)
        return (map_input){NULL, 1};
    if (array->device != HOST || view_size(array) != 1)
        return (map_input){array, 0};
    double value = element_value(array->data, array->type, array->swapped);
    // A CPU kernel would flush a subnormal on its way back from double to float.
    bool is_lost = c->place.device == HOST && array->type != DT_FLOAT64 && fabs(value) < FLT_MIN;
    return is_lost ? (map_input){array, 0} : (map_input){NULL, value};
}

// Starts a job over the main operand's elements.
static inline map_job map_over_main(const op_call *c, elementwise_op formula) {
    const view *main = main_operand(c);
    return (map_job){.op = formula, .compute = compute_dtype(main->type), .shape = main};
}

static inline bool run_map(op_call *c, const map_job *job) {
    return c->place.backend->map(&c->place, job);
}
