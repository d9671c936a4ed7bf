// A non-owning view of a strided array, and operations on its shape and strides.
#pragma once

#include "core/dtype.h"

enum { MAX_DIMS = 64, HOST = -1 };

typedef struct {
    char *data;
    dtype type;
    bool swapped; // the bytes of each element are in the other order; only on the host
    int device;   // HOST, or the number of a GPU
    int ndim;
    int64_t shape[MAX_DIMS];
    int64_t strides[MAX_DIMS]; // in bytes
} view;

static inline int64_t view_size(const view *array) {
    uint64_t size = 1; // unsigned, as the other axes of an empty array may overflow
    for (int axis = 0; axis < array->ndim; axis++)
        size *= (uint64_t)array->shape[axis];
    return (int64_t)size;
}

// Whether the array is one contiguous axis in native byte order.
static inline bool view_is_run(const view *array) {
    return array->ndim == 1 && array->strides[0] == dtype_size(array->type) && !array->swapped;
}

// The stride of `array` along an axis of `target`, which it is broadcast to.
static inline int64_t broadcast_stride(const view *array, const view *target, int axis) {
    int own = axis - (target->ndim - array->ndim);
    // NOLINTNEXTLINE(*ArrayBound): `axis` is one of the target's
    return own >= 0 && array->shape[own] != 1 ? array->strides[own] : 0;
}

// Assignment that copies only the first `ndim` axes.
void view_assign(view *to, const view *from);

void view_drop_axis(view *array, int axis);

bool same_shape(const view *a, const view *b);

// Whether NumPy would broadcast `array` to the shape of `target`.
bool broadcasts_to(const view *array, const view *target);

// Lists the axes from the longest stride to the shortest. Broadcast axes keep their positions.
void stride_order(const view *array, int order[]);

// The axes in C order, or else in the array's memory order.
static inline void visiting_order(const view *array, bool in_c_order, int order[]) {
    if (!in_c_order)
        stride_order(array, order);
    for (int axis = 0; in_c_order && axis < array->ndim; axis++)
        order[axis] = axis;
}

// Gives `array` the strides of a dense block whose axes lie in `order`, or in C order for NULL.
// Returns the block's size in bytes, or -1 if that overflows.
int64_t lay_out_densely(view *array, const int order[]);

// Broadcasts `array` to the shape of `target`, takes the `count` axes in `order`, and merges those
// that step evenly. `flat` has one axis at least, and none of size 1 beside another.
void view_flatten(view *flat, const view *array, const view *target, const int order[], int count);

// The address of the element that is number `index` in C order.
char *view_element(const view *array, int64_t index);

// The lowest address of a non-empty array, and the first past it.
void view_bounds(const view *array, uintptr_t *low, uintptr_t *high);

// One element on the host, at any alignment, as a double.
double element_value(const void *element, dtype type, bool swapped);

// Reverses the bytes of each of `count` elements.
void swap_bytes(char *elements, int64_t count, int size);
