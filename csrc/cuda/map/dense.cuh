// A kernel for each elementwise op and dtype, where the main input and the outputs are dense. A
// thread takes a pack at a time. The few elements before and after the packs are taken singly.
#pragma once

#include "cuda/map/inputs.cuh"

namespace {

struct dense_output : operand {
    char *body; // where the first pack begins
};

struct dense_plan : map_plan {
    dtype type;           // of the main input, which sets the size of a pack
    int head;             // elements before the first pack
    uint32_t packs, step; // the first `step` threads take packs, that far apart
    unsigned reloaded;    // a bit for each input that is not SAME_EVERY_TRIP
    dense_input inputs[MAX_INPUTS];
    dense_output outputs[STORED_OUTPUTS];
};

template <int COUNT, int N>
DEVICE void take_elements(lane (&elements)[COUNT], const pack<real, N> (&in)[COUNT], int i) {
    UNROLL
    for (int k = 0; k < COUNT; k++)
        elements[k] = in[k].element[i];
}

// Returns the sum of the op's last output.
template <class Op, class T, int N>
DEVICE real map_pack(const dense_plan &plan, const lane fixed[], uint32_t number,
                     const pack<real, N> (&in)[Op::ARRAYS], running_sum *sum) {
    pack<real, N> out[Op::OUTPUTS];
    real count = 0;
    UNROLL
    for (int i = 0; i < N; i++) {
        lane elements[Op::ARRAYS];
        take_elements(elements, in, i);
        results result = Op::apply(elements, fixed);
        UNROLL
        for (int k = 0; k < Op::OUTPUTS; k++)
            out[k].element[i] = result.value[k];
        count += result.value[Op::OUTPUTS - 1];
    }
    UNROLL
    for (int k = 0; k < Op::STORED; k++) {
        const dense_output &output = plan.outputs[k];
        if ((BFLOAT16_SUMS && k == 0) || (Op::STORED + Op::COUNTS > 1 && !output.data))
            continue;
        // The loss of 16-bit predictions may be float32.
        if (Op::IS_LOSS && k == 0 && sizeof(T) < sizeof(real) && output.type == REAL_DTYPE)
            store_pack(output.body, number, out[k]);
        else
            store_pack(output.body, number, narrowed<T>(out[k]));
    }
    if (Op::IS_CHECK && plan.totals.counts_by_sum) // every gradient inherits this sum's error
        add_each_term(sum, out[0].element);
    else if (Op::COUNTS && !Op::IS_CHECK && plan.totals.sum)
        add_terms(sum, out[0].element);
    return count;
}

template <class Op, int N>
DEVICE real count_pack(const lane fixed[], const pack<real, N> (&in)[Op::ARRAYS]) {
    real count = 0;
    UNROLL
    for (int i = 0; i < N; i++) {
        lane elements[Op::ARRAYS];
        take_elements(elements, in, i);
        count += true_count<Op::ID>(elements, fixed);
    }
    return count;
}

OUT_OF_LINE real load_single(dense_input input, int64_t position) {
    return input_at(input, position);
}

// Returns its count.
template <class Op, class T>
DEVICE real map_single(const dense_plan &plan, const lane fixed[], int64_t position,
                       running_sum *sum) {
    lane in[Op::ARRAYS];
    UNROLL
    for (int k = 0; k < Op::ARRAYS; k++) {
        const dense_input &input = plan.inputs[k];
        if (Op::IS_LOSS && (k > 0 || Op::IS_CHECK))
            in[k] = load_single(input, position);
        else
            in[k] = input.body ? widened(((const T *)input.data)[position])
                               : load_once<1, false>(input, 0).element[0];
    }
    results result = Op::apply(in, fixed);
    UNROLL
    for (int k = 0; k < Op::STORED; k++) {
        const dense_output &output = plan.outputs[k];
        if (Op::IS_LOSS && output.data && output.type == REAL_DTYPE)
            ((real *)output.data)[position] = result.value[k];
        else if (output.data)
            narrow_into((T *)output.data + position, result.value[k]);
    }
    add_term(sum, result.value[0]);
    return true_count<Op::ID>(in, fixed);
}

// Left to itself, ptxas spills a register here and there to fit one more block.
template <class Op, class T>
__global__ void __launch_bounds__(BLOCK, Op::ARRAYS > 3 || REAL_BITS == 64 ? 2 : 3)
    map_dense(dense_plan plan) {
    constexpr int N = pack_size<T>;
    constexpr bool HAS_MAIN = !Op::IS_CHECK;
    if (Op::COUNTS && is_skipped(plan.totals))
        return;
    lane fixed[MAX_ATTRIBUTES];
    load_attributes<Op::IS_LOSS>(plan, fixed);
    if (BFLOAT16_SUMS && Op::STORED == 1) // a sum without derivatives is divided afterwards
        fixed[LOSS_SCALE] = 1;
    uint32_t thread = blockIdx.x * BLOCK + threadIdx.x;
    pack<real, N> in[Op::ARRAYS] = {};
    UNROLL
    for (int k = HAS_MAIN; k < Op::ARRAYS; k++)
        if (plan.inputs[k].access == SAME_EVERY_TRIP)
            in[k] = load_once<N, Op::IS_LOSS>(plan.inputs[k], plan.head + thread * N);

    totals own = no_totals();
    real count = 0;           // exact, as a thread has fewer than 2^24 elements
    bool only_counts = false; // once the guess has failed, another pass will give the results
    NO_UNROLL
    for (uint32_t number = thread < plan.step ? thread : plan.packs; number < plan.packs;
         number += plan.step) {
        // The main input is converted last, so that its load is in flight beside the next one's.
        pack<T, N> main = {};
        if (HAS_MAIN)
            main = load_pack<T, N>(plan.inputs[0].body,
                                   only_counts && !Op::COUNTS_BY_MAIN ? 0 : number);
        UNROLL
        for (int k = HAS_MAIN; k < Op::ARRAYS; k++) {
            if (plan.reloaded >> k == 0)
                break;
            if (plan.reloaded >> k & 1)
                load_input<T, Op::IS_LOSS>(plan.inputs[k], number, plan.head + number * N, &in[k]);
        }
        if (HAS_MAIN)
            in[0] = widened(main);
        if (only_counts) {
            count += count_pack<Op>(fixed, in);
            continue;
        }
        real counted = map_pack<Op, T>(plan, fixed, number, in, &own.sum);
        if (Op::GUESSES && counted != N) // it has also left out invalid targets, which may count
            counted = count_pack<Op>(fixed, in);
        only_counts = Op::COUNTS && counted != N && plan.totals.guess_held;
        count += counted;
    }
    int64_t single = (int)thread < plan.head ? thread : thread + (int64_t)plan.packs * N;
    if (single < plan.size)
        count += map_single<Op, T>(plan, fixed, single, &own.sum);
    if (!Op::COUNTS)
        return;
    count_item(&own, count, is_nan(count), 0);
    leave_part(plan.totals, own);
}

typedef void dense_kernel(dense_plan);

template <class Op, class T, bool IS_IN_PART> constexpr dense_kernel *if_built() {
    if constexpr (IS_IN_PART && is_built<Op::ID>)
        return map_dense<Op, T>;
    else
        return nullptr;
}

template <class T, int COUNT, int IN_PART> dense_kernel *dense_kernel_of(elementwise_op op) {
#define ELEMENTWISE_OP(name, ...) if_built<op_##name, T, OP_##name % COUNT == IN_PART>(),
    static dense_kernel *const kernels[] = {ELEMENTWISE_OPS};
#undef ELEMENTWISE_OP
    return kernels[op];
}

// Using this compiles the kernels of one of COUNT parts, as parts.cuh describes.
template <int COUNT, int IN_PART>
dense_kernel *dense_kernel_in_part(elementwise_op op, dtype type) {
#define CHOOSE_TYPE(id, T) \
    if (type == id)        \
        return dense_kernel_of<T, COUNT, IN_PART>(op);
    DENSE_TYPES(CHOOSE_TYPE)
    return nullptr;
}

} // namespace
