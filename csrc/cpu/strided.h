// Moves ranges of a strided array to and from dense buffers. `start` and `count` number the
// array's elements in C order. Arrays have one axis at least, as view_flatten leaves them.
#pragma once

#include "cpu/kernels.h"

// Copies elements without conversion, except that the buffer is in native byte order.
void gather_bytes(char *to, const view *array, int64_t start, int64_t count);
// May leave `from` byte-swapped.
void scatter_bytes(const view *array, int64_t start, int64_t count, char *from);

// Gather and scatter, converting to and from the kernels' precision.
void read_reals(const kernel_set *, char *to, const view *array, int64_t start, int64_t count);
void write_reals(const kernel_set *, const view *array, int64_t start, int64_t count,
                 const char *from);

// An array of one axis as aligned reals: itself, or a copy in scratch memory. NULL after a failure.
const void *as_reals(context *, const kernel_set *, const view *array);

// The address of the range if it is contiguous and in native byte order, or NULL.
static inline char *dense_stretch(const view *array, int64_t start, int64_t count) {
    int last = array->ndim - 1;
    if (array->swapped || array->strides[last] != dtype_size(array->type))
        return NULL;
    if (last == 0)
        return array->data + start * array->strides[0]; // NOLINT(*NullPointerArithm): it has data
    bool in_one_row = start % array->shape[last] + count <= array->shape[last];
    return in_one_row ? view_element(array, start) : NULL;
}
