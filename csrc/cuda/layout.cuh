// Where each element of several arrays of one shape lies.
#pragma once

#include "cuda/runtime.cuh"

// Only an array of 2^41 elements can need more, once axes of size 1 are dropped.
enum { MAX_LAYOUT_DIMS = 40 };

template <int OPERANDS> struct layout {
    int ndim;
    int64_t shape[MAX_LAYOUT_DIMS];
    int64_t strides[MAX_LAYOUT_DIMS][OPERANDS]; // in bytes
};

// Broadcasts the arrays to `target`, takes the `count` axes in `order`, and merges those that step
// evenly in all of them. An array may be null.
template <int OPERANDS>
bool plan_layout(context *ctx, layout<OPERANDS> *joint, const view *const arrays[],
                 const view *target, const int order[], int count) {
    *joint = {};
    for (int i = 0; i < count && view_size(target) > 0; i++) {
        int64_t size = target->shape[order[i]];
        if (size == 1)
            continue;
        int64_t strides[OPERANDS];
        bool merges = joint->ndim > 0;
        for (int k = 0; k < OPERANDS; k++) {
            strides[k] = arrays[k] ? broadcast_stride(arrays[k], target, order[i]) : 0;
            merges = merges && joint->strides[joint->ndim - 1][k] == strides[k] * size;
        }
        if (merges)
            size *= joint->shape[--joint->ndim];
        if (joint->ndim == MAX_LAYOUT_DIMS)
            return fail(ctx->failed, VALUE_ERROR, "an array is too large for a GPU");
        joint->shape[joint->ndim] = size;
        memcpy(joint->strides[joint->ndim++], strides, sizeof strides);
    }
    return true;
}

// A GPU divides 64-bit integers in a long subroutine.
DEVICE int64_t divide_index(int64_t index, int64_t size) {
    return (index | size) >> 32 ? index / size : (uint32_t)index / (uint32_t)size;
}

// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
struct divisor {
    uint32_t multiplier, shift;
};

inline divisor divisor_of(int64_t value) { // from 1 to 2^31
    uint32_t bits = 0;
    while (int64_t{1} << bits < value)
        bits++;
    return {(uint32_t)divide_up(int64_t{1} << (31 + bits), value), bits};
}

DEVICE uint32_t operator/(uint32_t number, divisor by) {
    return __umulhi(2 * number, by.multiplier) >> by.shift;
}

// One instruction, also with an address added. Left to itself, nvcc widens first and takes five.
DEVICE int64_t wide_product(int a, int b) {
    int64_t product = (int64_t)a * b;
#ifdef __CUDACC__
    asm("mul.wide.s32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
#endif
    return product;
}

DEVICE int64_t wide_product(int64_t a, int64_t b) { return a * b; }

inline bool fits_int32(int64_t value) { return value == (int32_t)value; }

// Adds those of an index into the axes from `first` up to `end`. Without any axis, the index is 0.
template <int OPERANDS>
DEVICE void add_offsets(const layout<OPERANDS> &joint, int first, int end, int64_t index,
                        int64_t (&offsets)[OPERANDS]) {
    NO_UNROLL
    for (int axis = end - 1; axis > first; axis--) {
        int64_t outer = divide_index(index, joint.shape[axis]);
        int64_t position = index - outer * joint.shape[axis];
        UNROLL
        for (int k = 0; k < OPERANDS; k++)
            offsets[k] += position * joint.strides[axis][k];
        index = outer;
    }
    UNROLL
    for (int k = 0; k < OPERANDS; k++)
        offsets[k] += index * joint.strides[first][k];
}

template <int OPERANDS>
DEVICE void find_offsets(const layout<OPERANDS> &joint, int64_t index,
                         int64_t (&offsets)[OPERANDS]) {
    UNROLL
    for (int k = 0; k < OPERANDS; k++)
        offsets[k] = 0;
    add_offsets(joint, 0, joint.ndim, index, offsets);
}
