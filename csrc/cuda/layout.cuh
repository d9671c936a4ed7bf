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
    joint->ndim = 0;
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

template <int OPERANDS>
DEVICE void find_offsets(const layout<OPERANDS> &joint, int64_t index,
                         int64_t (&offsets)[OPERANDS]) {
    UNROLL
    for (int k = 0; k < OPERANDS; k++)
        offsets[k] = 0;
    NO_UNROLL
    for (int axis = joint.ndim - 1; axis >= 0; axis--) {
        int64_t outer = axis ? divide_index(index, joint.shape[axis]) : 0;
        int64_t position = index - outer * joint.shape[axis];
        UNROLL
        for (int k = 0; k < OPERANDS; k++)
            offsets[k] += position * joint.strides[axis][k];
        index = outer;
    }
}
