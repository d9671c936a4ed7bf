// What the pooling kernels share: their dtypes, and indexing in four axes.
#pragma once

#include "cuda/elements.cuh"
#include "cuda/layout.cuh"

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

struct position {
    int64_t batch, plane, row, column;
};

// Numbers an array's elements, or its packs of columns, so that neighbouring threads coalesce.
struct traversal {
    int64_t size;
    int64_t shape[POOLING_DIMS];
    bool planes_last;
};

static inline planes planes_of(const view *array) {
    planes described = {array->data, array->type};
    memcpy(described.strides, array->strides, sizeof described.strides);
    return described;
}

static inline traversal traversal_of(const view *array, int pack_size) {
    traversal order = {view_size(array) / pack_size};
    memcpy(order.shape, array->shape, sizeof order.shape);
    order.shape[COLUMN] /= pack_size;
    order.planes_last =
        array->shape[PLANE] > 1 && llabs(array->strides[PLANE]) < llabs(array->strides[COLUMN]);
    return order;
}

// Returns *number % size, the innermost coordinate, and leaves the quotient in *number.
DEVICE int64_t pop_coordinate(int64_t *number, int64_t size) {
    int64_t outer = divide_index(*number, size);
    int64_t inner = *number - outer * size;
    *number = outer;
    return inner;
}

DEVICE position position_of(const traversal &order, int64_t number) {
    position at = {};
    if (order.planes_last)
        at.plane = pop_coordinate(&number, order.shape[PLANE]);
    at.column = pop_coordinate(&number, order.shape[COLUMN]);
    at.row = pop_coordinate(&number, order.shape[ROW]);
    if (!order.planes_last)
        at.plane = order.shape[BATCH] > 1 ? pop_coordinate(&number, order.shape[PLANE]) : number;
    at.batch = order.shape[BATCH] > 1 ? number : 0;
    return at;
}

DEVICE char *address_of(const planes &array, position at) {
    return array.data + at.batch * array.strides[BATCH] + at.plane * array.strides[PLANE] +
           at.row * array.strides[ROW] + at.column * array.strides[COLUMN];
}
