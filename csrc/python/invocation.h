// One call of an op from Python, and the steps that it goes through.
#pragma once

#include "python/arrays.h"

typedef struct {
    PyObject *object;    // what is returned
    bool from_caller;    // it came as out=
    bool overlaps_input; // without being that input
    view array;
    array_handle handle;
} destination;

typedef struct {
    op_call c;
    bool dry_run; // it checks its arguments, and returns an ArraySpec for each result
    bool has_gpu_input;
    int parameter_count; // how many of `inputs` are filled in
    array_handle inputs[MAX_PARAMETERS];
    int output_count; // how many of `outputs` are
    destination outputs[MAX_RESULTS];
} invocation;

// arguments.c: converts the op's own arguments, and chooses where it runs.
bool read_arguments(invocation *, PyObject *const values[], int count);
bool choose_device(invocation *, PyObject *device);

// destinations.c: finds or makes an array for each declared result.
bool bind_destinations(invocation *, PyObject *const values[], PyObject *out);

// admission.c: checks that the GPUs can take the call, also during a CUDA graph capture.
bool admit_to_gpus(invocation *);

// staging.c: runs the op, with its arrays brought to its device and back. Needs no GIL.
bool execute(invocation *);

// invoke.c: all of the above. `values` holds the op's arguments, then out and device.
PyObject *invoke(const op *, PyObject *const values[], Py_ssize_t count, bool dry_run);
// Gives back the memory that is kept for reuse, on the host and on GPUs.
bool free_idle_memory(const char *function);

static inline const array_handle *main_handle(const invocation *call) {
    return &call->inputs[call->c.x - call->c.arguments];
}

static inline bool holds_array(const invocation *call, int index) {
    return is_array_parameter(&call->c.op->parameters[index]) && call->c.arguments[index].given;
}

// Ops pass a single weight on the host by value.
static inline bool is_constant(const invocation *call, int index) {
    const parameter *spec = &call->c.op->parameters[index];
    const view *array = &call->c.arguments[index].array;
    return spec->kind != ARRAY && !spec->as_array && array->device == HOST && view_size(array) == 1;
}
