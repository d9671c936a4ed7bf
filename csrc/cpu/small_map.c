// An elementwise pass over a few dense reals, which takes less time than planning one would.
#include "cpu/cpu.h"
#include "cpu/kernels.h"

enum { MOST_ELEMENTS = 1024 };

static bool is_dense_reals(const view *array, const map_job *job) {
    if (!array || array->type != job->compute || array->swapped || array->ndim != job->shape->ndim)
        return false;
    int64_t stride = dtype_size(array->type);
    for (int axis = array->ndim - 1; axis >= 0; stride *= array->shape[axis--])
        if (array->shape[axis] != job->shape->shape[axis] || array->strides[axis] != stride)
            return false;
    return true;
}

// Pads the last `rest` bytes, which follow the whole blocks, to a block of their own.
static void run_rest(map_kernel *kernel, op_arity arity, const map_stretch *whole, size_t rest) {
    _Alignas(64) char inputs[MAX_INPUTS][BLOCK_BYTES];
    _Alignas(64) char outputs[MAX_OUTPUTS][BLOCK_BYTES];
    map_stretch padded = {.attributes = whole->attributes, .bytes = BLOCK_BYTES};
    for (int i = 0; i < arity.arrays; i++) {
        memset(inputs[i], 0, BLOCK_BYTES);
        padded.inputs[i] = memcpy(inputs[i], whole->inputs[i] + whole->bytes, rest);
    }
    for (int i = 0; i < arity.outputs; i++)
        padded.outputs[i] = outputs[i];
    kernel(&padded);
    for (int i = 0; i < arity.outputs; i++)
        // NOLINTNEXTLINE(*UninitializedRead): the kernel has written it
        memcpy(whole->outputs[i] + whole->bytes, outputs[i], rest);
}

bool try_small_map(const map_job *job, int64_t size) {
    if (size > MOST_ELEMENTS)
        return false;
    op_arity arity = arity_of(job->op);
    int64_t bytes = size * dtype_size(job->compute);
    map_stretch whole = {.attributes = job->attributes, .bytes = bytes & -BLOCK_BYTES};
    for (int i = 0; i < arity.arrays; i++) {
        if (!is_dense_reals(job->inputs[i].array, job))
            return false;
        whole.inputs[i] = job->inputs[i].array->data;
    }
    for (int i = 0; i < arity.outputs; i++) {
        if (!is_dense_reals(job->outputs[i], job))
            return false;
        whole.outputs[i] = job->outputs[i]->data;
    }
    map_kernel *kernel = kernels_for(job->compute)->map->ops[job->op];
    kernel(&whole);
    if (bytes > whole.bytes)
        run_rest(kernel, arity, &whole, (size_t)(bytes - whole.bytes));
    return true;
}
