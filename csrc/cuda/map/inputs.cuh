// How the dense kernels read an input beside the main one, which may be of another dtype or be
// broadcast.
#pragma once

#include "cuda/layout.cuh"
#include "cuda/map/ops.cuh"
#include "cuda/packs.cuh"

namespace {

enum input_access {
    // Read once. A constant, a scalar, or a weight for each class, as the grid's step is a whole
    // number of its cycles.
    SAME_EVERY_TRIP,
    LIKE_MAIN,  // dense, and of the main input's dtype
    CONVERTED,  // dense, and of another dtype
    BY_PACK,    // a weight of the compute type for each row, where no pack spans two rows
    BY_ELEMENT, // any other without a cycle
};

// The element for position i is number i / repeat % period. A dense input has neither.
struct indexing {
    const char *data;
    dtype type;
    int stride;
    divisor repeat;
};

struct dense_input : indexing {
    input_access access;
    real constant; // if `data` is null
    divisor cycles;
    uint32_t period;  // 0 without a cycle
    const char *body; // where the first pack of a dense input begins
};

DEVICE const char *element_for(const indexing &input, uint32_t number) {
    return input.data + wide_product((int)number, input.stride);
}

DEVICE real input_at(const dense_input &input, int64_t position) {
    if (!input.data)
        return input.constant;
    uint32_t number = (uint32_t)position / input.repeat;
    number -= number / input.cycles * input.period;
    return load_element(
        input.body ? input.data + position * input.stride : element_for(input, number), input.type);
}

// Registers cannot be indexed, so the values move down by one for each that is loaded.
template <int N, class Load> DEVICE pack<real, N> loaded_in_a_loop(Load load) {
    pack<real, N> values = {};
    NO_UNROLL
    for (int i = 0; i < N; i++) {
        UNROLL
        for (int j = 0; j < N - 1; j++)
            values.element[j] = values.element[j + 1];
        values.element[N - 1] = load(i);
    }
    return values;
}

template <int N> OUT_OF_LINE pack<real, N> load_cycle(dense_input input, int64_t first) {
    return loaded_in_a_loop<N>([&](int i) { return input_at(input, first + i); });
}

// For SAME_EVERY_TRIP.
template <int N, bool MAY_CYCLE>
DEVICE pack<real, N> load_once(const dense_input &input, int64_t first) {
    if (MAY_CYCLE && input.period)
        return load_cycle<N>(input, first);
    return filled_with<N>(input.data ? load_element(input.data, input.type) : input.constant);
}

template <int N> OUT_OF_LINE pack<real, N> load_by_element(indexing input, uint32_t first) {
    if (input.type != REAL_DTYPE && first / input.repeat == (first + N - 1) / input.repeat)
        return filled_with<N>(load_element(element_for(input, first / input.repeat), input.type));
    if (input.type != REAL_DTYPE)
        return loaded_in_a_loop<N>([&](int i) {
            return load_element(element_for(input, (first + i) / input.repeat), input.type);
        });
    pack<real, N> values;
    UNROLL
    for (int i = 0; i < N; i++)
        values.element[i] = *(const real *)element_for(input, (first + i) / input.repeat);
    return values;
}

// For the other accesses, of which an activation has only LIKE_MAIN. Pack `number` starts at
// position `first`.
template <class T, bool IS_LOSS, int N>
DEVICE void load_input(const dense_input &input, uint32_t number, uint32_t first,
                       pack<real, N> *values) {
    if (!IS_LOSS || input.access == LIKE_MAIN)
        *values = widened(load_pack<T, N>(input.body, number));
    else if (input.access == BY_PACK)
        *values = filled_with<N>(*(const real *)element_for(input, first / input.repeat));
    else if (input.access == CONVERTED)
        *values = load_converted_pack<N>(input.body, input.type, number);
    else
        *values = load_by_element<N>(input, first);
}

} // namespace
