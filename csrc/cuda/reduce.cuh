// Reductions in a fixed order, with no atomics, so that they give the same bits every time.
// A value is any plain struct for which `merged(a, b)` is defined. Every thread takes part.
#pragma once

#include "cuda/runtime.cuh"

template <class Value> DEVICE Value exchange(Value value, int lane_mask) {
    uint32_t words[sizeof(Value) / 4];
    memcpy(words, &value, sizeof value);
    UNROLL
    for (uint32_t &word : words)
        word = __shfl_xor_sync(0xffffffffU, word, lane_mask);
    memcpy(&value, words, sizeof value);
    return value;
}

// Merges over each `width` neighbouring threads of a warp. The first of them has the result, and
// so have the others if `merged` is commutative.
template <class Value> DEVICE Value reduce_lanes(Value value, int width) {
    NO_UNROLL
    for (int distance = width / 2; distance > 0; distance /= 2)
        value = merged(value, exchange(value, distance));
    return value;
}

// Every thread of the block gets the result.
template <class Value> DEVICE Value reduce_block(Value value) {
    SHARED(Value, of_warp, WARP);
    int warps = (int)blockDim.x / WARP;
    value = reduce_lanes(value, WARP);
    __syncthreads(); // the last use may still be reading
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    return reduce_lanes(of_warp[threadIdx.x % warps], warps);
}
