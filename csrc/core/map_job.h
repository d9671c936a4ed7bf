// One pass of an elementwise op over arrays, as a back end receives it.
#pragma once

#include "core/elementwise_ops.h"
#include "core/view.h"

typedef struct {
    const view *array; // broadcast to the job's shape; NULL stands for `constant`
    double constant;
} map_input;

typedef struct {
    elementwise_op op;
    dtype compute;
    const view *shape; // the pass visits this array's elements, in its memory order
    bool in_c_order;   // ... or in C order, to learn a position
    map_input inputs[MAX_INPUTS];
    double attributes[MAX_ATTRIBUTES];
    const view *outputs[MAX_OUTPUTS]; // NULL drops an output
} map_job;
