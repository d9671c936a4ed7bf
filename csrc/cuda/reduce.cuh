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
    for (int distance = width >> 1; distance > 0; distance >>= 1)
        value = merged(value, exchange(value, distance));
    return value;
}

// Every thread of the block gets the result, or with FOR_ALL false only the first.
template <bool FOR_ALL = true, class Value> DEVICE Value reduce_block(Value value) {
    SHARED(Value, of_warp, WARP);
    int warps = (int)blockDim.x / WARP;
    value = reduce_lanes(value, WARP);
    __syncthreads(); // the last use may still be reading
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    if (!FOR_ALL && threadIdx.x >= WARP)
        return value;
    return reduce_lanes(of_warp[threadIdx.x & (warps - 1)], warps);
}

// A block of BLOCK threads is taken as 2^bits rows. Merges each column, for all of its threads.
template <class Value> DEVICE Value reduce_columns(Value value, int bits) {
    SHARED(Value, of_thread, BLOCK);
    int columns = BLOCK >> bits;
    __syncthreads(); // the last use may still be reading
    of_thread[threadIdx.x] = value;
    __syncthreads();
    int first = (int)threadIdx.x & (columns - 1);
    value = of_thread[first];
    NO_UNROLL
    for (int thread = first + columns; thread < BLOCK; thread += columns)
        value = merged(value, of_thread[thread]);
    return value;
}
