// What the pooling kernels share: their dtypes, and indexing in four axes. An Index is `int` where
// every position and stride fits one, which takes a third of the instructions, and else int64_t.
#pragma once

#include "cuda/layout.cuh"
#include "cuda/packs.cuh"

#include <algorithm>

// X(enumerator, its bits, the type that it is added as, the type of that sum)
#if REAL_BITS == 32
#define POOLED_TYPES(X)                        \
    X(DT_INT8, uint8_t, uint8_t, unsigned)     \
    X(DT_UINT8, uint8_t, uint8_t, unsigned)    \
    X(DT_INT16, uint16_t, uint16_t, unsigned)  \
    X(DT_UINT16, uint16_t, uint16_t, unsigned) \
    X(DT_INT32, uint32_t, unsigned, unsigned)  \
    X(DT_UINT32, uint32_t, unsigned, unsigned) \
    X(DT_FLOAT16, uint16_t, float16, float)    \
    X(DT_BFLOAT16, uint16_t, bfloat16, float)  \
    X(DT_FLOAT32, uint32_t, float, float)
#else
#define POOLED_TYPES(X)                                            \
    X(DT_INT64, uint64_t, unsigned long long, unsigned long long)  \
    X(DT_UINT64, uint64_t, unsigned long long, unsigned long long) \
    X(DT_FLOAT64, uint64_t, double, double)
#endif

struct planes {
    char *data;
    dtype type;
    int64_t strides[POOLING_DIMS];
};

template <class Index> struct position {
    Index batch, plane, row, column;
};

// Numbers an array's elements, or patches of them, so that neighbouring threads coalesce.
struct traversal {
    int64_t size;
    int64_t shape[POOLING_DIMS];
    divisor sizes[POOLING_DIMS];
    bool planes_last;
};

static inline planes planes_of(const view *array) {
    planes described = {array->data, array->type};
    memcpy(described.strides, array->strides, sizeof described.strides);
    return described;
}

static inline traversal traversal_of(const view *array, int patch_rows = 1, int patch_columns = 1) {
    traversal order = {1};
    for (int axis = 0; axis < POOLING_DIMS; axis++) {
        int patch = axis == ROW ? patch_rows : axis == COLUMN ? patch_columns : 1;
        order.size *= order.shape[axis] = divide_up(array->shape[axis], patch);
        order.sizes[axis] = divisor_of(smaller(larger(order.shape[axis], 1), INT32_MAX));
    }
    order.planes_last =
        array->shape[PLANE] > 1 && llabs(array->strides[PLANE]) < llabs(array->strides[COLUMN]);
    return order;
}

// With room to spare, for a grid's step and for windows that reach past the input.
static inline bool can_index_with_int(const pooling_geometry &geometry,
                                      std::initializer_list<const view *> arrays) {
    int64_t largest = 0;
    for (const window_axis &axis : {geometry.rows, geometry.columns})
        largest = std::max({largest, window_span(axis), axis.pad, axis.stride, axis.dilation});
    for (const view *array : arrays) {
        largest = larger(largest, view_size(array) / 4);
        for (int axis = 0; axis < POOLING_DIMS; axis++)
            largest = larger(largest, llabs(array->strides[axis]) / 8);
    }
    return largest < 1 << 28;
}

// Returns *number % size, the innermost coordinate, and leaves the quotient in *number.
DEVICE int64_t pop_coordinate(int64_t *number, int64_t size) {
    int64_t outer = divide_index(*number, size);
    int64_t inner = *number - outer * size;
    *number = outer;
    return inner;
}

DEVICE int64_t pop_coordinate(int64_t *number, const traversal &order, int axis) {
    return pop_coordinate(number, order.shape[axis]);
}

DEVICE int pop_coordinate(int *number, const traversal &order, int axis) {
    int outer = (int)((uint32_t)*number / order.sizes[axis]);
    int inner = *number - outer * (int)order.shape[axis];
    *number = outer;
    return inner;
}

template <class Index> DEVICE position<Index> position_of(const traversal &order, Index number) {
    position<Index> at = {};
    if (order.planes_last)
        at.plane = pop_coordinate(&number, order, PLANE);
    at.column = pop_coordinate(&number, order, COLUMN);
    at.row = pop_coordinate(&number, order, ROW);
    if (!order.planes_last)
        at.plane = pop_coordinate(&number, order, PLANE);
    at.batch = number;
    return at;
}

template <class Index> DEVICE int64_t offset_along(const planes &array, int axis, Index steps) {
    return wide_product(steps, (Index)array.strides[axis]);
}

template <class Index> DEVICE char *address_of(const planes &array, position<Index> at) {
    return array.data + offset_along(array, BATCH, at.batch) +
           offset_along(array, PLANE, at.plane) + offset_along(array, ROW, at.row) +
           offset_along(array, COLUMN, at.column);
}
