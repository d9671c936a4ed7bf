// Elementwise ops: a dense kernel for each op and dtype, and one general kernel for the rest.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"
#include "math/elementwise.h"

namespace {

constexpr bool is_loss_op(elementwise_op op) { return (int)op >= ACTIVATION_COUNT; }

#define ELEMENTWISE_OP(name, arrays, attributes, outputs, counts)               \
    struct op_##name {                                                          \
        static constexpr int ARRAYS = arrays, OUTPUTS = outputs;                \
        static constexpr bool COUNTS = counts, IS_LOSS = is_loss_op(OP_##name); \
        DEVICE results apply(const lane in[], const lane fixed[]) {             \
            return apply_##name(in, fixed);                                     \
        }                                                                       \
    };
ELEMENTWISE_OPS
#undef ELEMENTWISE_OP

enum { OPERANDS = MAX_INPUTS + MAX_OUTPUTS - 1 }; // a count is never stored

struct operand {
    char *data; // null for a constant input or a dropped output
    dtype type;
    real constant;
};

struct dense_plan {
    int64_t size;
    operand inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
    real attributes[MAX_ATTRIBUTES];
    const tally *scaled_by; // its inverse is the attribute LOSS_SCALE, unless it is null
    int skew;               // the first pack starts this many elements before the arrays do
    bool aligned;           // every array is aligned at the start of each pack
    totals_plan totals;
};

struct general_plan : dense_plan {
    elementwise_op op;
    layout<OPERANDS> joint;
};

DEVICE void load_attributes(const dense_plan &plan, lane (&fixed)[MAX_ATTRIBUTES]) {
    UNROLL
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        fixed[i] = plan.attributes[i];
    if (plan.scaled_by)
        fixed[LOSS_SCALE] = (real)plan.scaled_by->inverse;
}

// Labels and losses often have another type than the logits: bool or float32 beside bfloat16.
template <class Op, class T, int N>
DEVICE void load_operand(const operand &input, int64_t first, real (&values)[N]) {
    if (!input.data) {
        UNROLL
        for (int i = 0; i < N; i++)
            values[i] = input.constant;
    } else if (Op::IS_LOSS && input.type == REAL_DTYPE) {
        widen_pack(load_pack<real, N>(input.data, first), values);
    } else if (Op::IS_LOSS && input.type == DT_BOOL) {
        pack<uint8_t, N> truths = load_pack<uint8_t, N>(input.data, first);
        UNROLL
        for (int i = 0; i < N; i++)
            values[i] = truths.element[i] != 0;
    } else {
        widen_pack(load_pack<T, N>(input.data, first), values);
    }
}

// Both of these return the count of the pack, and add to the sum in the same order.

template <class Op, class T, int N>
DEVICE real map_whole_pack(const dense_plan &plan, const lane fixed[], int64_t first, totals *own) {
    // The first array is converted last, so that its load is in flight beside the next one's.
    pack<T, N> main = load_pack<T, N>(plan.inputs[0].data, first);
    real in[Op::ARRAYS][N];
    UNROLL
    for (int k = 1; k < Op::ARRAYS; k++)
        load_operand<Op, T>(plan.inputs[k], first, in[k]);
    widen_pack(main, in[0]);

    real out[Op::OUTPUTS][N];
    real count = 0;
    UNROLL
    for (int i = 0; i < N; i++) {
        lane element[Op::ARRAYS];
        UNROLL
        for (int k = 0; k < Op::ARRAYS; k++)
            element[k] = in[k][i];
        results result = Op::apply(element, fixed);
        UNROLL
        for (int k = 0; k < Op::OUTPUTS; k++)
            out[k][i] = result.value[k];
        count += result.value[Op::OUTPUTS - 1];
    }
    UNROLL
    for (int k = 0; k < Op::OUTPUTS - Op::COUNTS; k++) {
        if (!plan.outputs[k].data)
            continue;
        if (Op::IS_LOSS && plan.outputs[k].type == REAL_DTYPE)
            store_pack<real>(plan.outputs[k].data, first, out[k]);
        else
            store_pack<T>(plan.outputs[k].data, first, out[k]);
    }
    if (Op::COUNTS && (plan.totals.sum || plan.totals.counts_by_sum)) {
        UNROLL
        for (int i = 0; i < N; i++)
            add_term(&own->sum, out[0][i]);
    }
    return count;
}

template <class Op, class T, int N>
DEVICE real map_partial_pack(const dense_plan &plan, const lane fixed[], int64_t first,
                             totals *own) {
    real count = 0;
    NO_UNROLL
    for (int64_t index = larger(first, 0); index < smaller(first + N, plan.size); index++)
        count += map_whole_pack<Op, T, 1>(plan, fixed, index, own);
    return count;
}

// Left to itself, ptxas spills a register here and there to fit one more block.
template <class Op, class T>
__global__ void __launch_bounds__(BLOCK, BY_PRECISION(3, 2)) map_dense(dense_plan plan) {
    constexpr int N = PACK_BYTES / sizeof(T);
    if (Op::COUNTS && is_skipped(plan.totals))
        return;
    lane fixed[MAX_ATTRIBUTES];
    load_attributes(plan, fixed);
    totals own = no_totals();
    NO_UNROLL
    for (int64_t first = grid_thread() * N - plan.skew; first < plan.size;
         first += grid_threads() * N) {
        bool whole = plan.aligned && first >= 0 && first + N <= plan.size;
        real count = whole ? map_whole_pack<Op, T, N>(plan, fixed, first, &own)
                           : map_partial_pack<Op, T, N>(plan, fixed, first, &own);
        if (!Op::COUNTS || !plan.totals.parts)
            continue;
        count_item(&own, count, is_nan(count), larger(first, 0));
        if (plan.totals.guess_held != nullptr && first >= 0 && count != N)
            break; // the guess has failed, or this was the last pack
    }
    if (Op::COUNTS)
        leave_part(plan.totals, own);
}

template <class Op>
DEVICE results apply_counting(const lane in[], const lane fixed[], real *count) {
    results result = Op::apply(in, fixed);
    *count = result.value[Op::OUTPUTS - 1];
    return result;
}

__global__ void __launch_bounds__(BLOCK) map_general(general_plan plan) {
    if (is_skipped(plan.totals))
        return;
    lane fixed[MAX_ATTRIBUTES];
    load_attributes(plan, fixed);
    totals own = no_totals();
    NO_UNROLL
    for (int64_t index = grid_thread(); index < plan.size; index += grid_threads()) {
        int64_t offsets[OPERANDS];
        find_offsets(plan.joint, index, offsets);
        lane in[MAX_INPUTS];
        UNROLL
        for (int k = 0; k < MAX_INPUTS; k++) {
            const operand &input = plan.inputs[k];
            in[k] = input.data ? load_element(input.data + offsets[k], input.type) : input.constant;
        }
        results result = {};
        real count = 0;
        switch (plan.op) {
#define ELEMENTWISE_OP(name, ...) \
    case OP_##name: result = apply_counting<op_##name>(in, fixed, &count); break;
            ELEMENTWISE_OPS
#undef ELEMENTWISE_OP
        default: break;
        }
        UNROLL
        for (int k = 0; k < MAX_OUTPUTS - 1; k++) {
            const operand &output = plan.outputs[k];
            if (output.data)
                store_element(output.data + offsets[MAX_INPUTS + k], output.type, result.value[k]);
        }
        if (!plan.totals.parts)
            continue;
        add_term(&own.sum, result.value[0]);
        count_item(&own, count, is_nan(count), index);
        if (plan.totals.guess_held != nullptr && count != 1)
            break;
    }
    leave_part(plan.totals, own);
}

typedef void dense_kernel(dense_plan);

template <class T> dense_kernel *dense_kernel_of(elementwise_op op) {
#define ELEMENTWISE_OP(name, ...) map_dense<op_##name, T>,
    static dense_kernel *const kernels[] = {ELEMENTWISE_OPS};
#undef ELEMENTWISE_OP
    return kernels[op];
}

// Null unless a dense kernel can do the job. The choice does not look at addresses, since the order
// of a sum follows from it.
dense_kernel *choose_dense(const map_job *job, const general_plan &plan,
                           const view *const arrays[]) {
    if (!arrays[0] || job->in_c_order || plan.joint.ndim > 1)
        return nullptr;
    for (int k = 0; k < OPERANDS; k++) {
        if (!arrays[k])
            continue;
        dtype type = arrays[k]->type;
        bool beside = is_loss_op(job->op) && (type == REAL_DTYPE || type == DT_BOOL);
        bool in_a_row = plan.joint.ndim == 0 || plan.joint.strides[0][k] == dtype_size(type);
        if (!in_a_row || (type != arrays[0]->type && !beside))
            return nullptr;
    }
#define CHOOSE_TYPE(id, T)     \
    if (arrays[0]->type == id) \
        return dense_kernel_of<T>(job->op);
    STORAGE_TYPES(CHOOSE_TYPE)
    return nullptr;
}

// Packs are laid on the first array's 16-byte boundaries. Under a sum they start with the array
// instead, so that the same values give the same bits at any address.
void align_packs(dense_plan *plan, const view *const arrays[], int pack_size) {
    int64_t past_boundary = (int64_t)((uintptr_t)arrays[0]->data % PACK_BYTES);
    bool sums = plan->totals.sum || plan->totals.counts_by_sum;
    plan->skew = sums ? 0 : (int)(past_boundary / dtype_size(arrays[0]->type));
    plan->aligned = true;
    for (int k = 0; k < OPERANDS; k++) {
        int64_t size = arrays[k] ? dtype_size(arrays[k]->type) : 0;
        if (size &&
            ((intptr_t)arrays[k]->data - plan->skew * size) % smaller(PACK_BYTES, pack_size * size))
            plan->aligned = false;
    }
}

bool run_pass(context *ctx, const map_job *job, const totals_plan &totals, const tally *scaled_by) {
    general_plan plan = {};
    const view *arrays[OPERANDS] = {};
    op_arity arity = arity_of(job->op);
    for (int k = 0; k < arity.arrays; k++) {
        arrays[k] = job->inputs[k].array;
        plan.inputs[k] = arrays[k] ? operand{arrays[k]->data, arrays[k]->type}
                                   : operand{nullptr, REAL_DTYPE, (real)job->inputs[k].constant};
    }
    for (int k = 0; k < arity.outputs - arity.counts; k++) {
        arrays[MAX_INPUTS + k] = job->outputs[k];
        if (job->outputs[k])
            plan.outputs[k] = {job->outputs[k]->data, job->outputs[k]->type};
    }
    for (int i = 0; i < arity.attributes; i++)
        plan.attributes[i] = (real)job->attributes[i];
    plan.op = job->op;
    plan.size = view_size(job->shape);
    plan.scaled_by = scaled_by;
    plan.totals = totals;
    int order[MAX_DIMS];
    visiting_order(job->shape, job->in_c_order, order);
    if (!plan_layout(ctx, &plan.joint, arrays, job->shape, order, job->shape->ndim))
        return false;

    // Many short blocks share the memory system best, but each block of a count leaves a part.
    int blocks_per_multiprocessor = totals.counted || totals.sum ? 16 : 1024;
    dense_kernel *kernel = choose_dense(job, plan, arrays);
    if (!kernel) {
        int64_t blocks = grid_for(ctx, plan.size, blocks_per_multiprocessor);
        return blocks && launch_counting(ctx, map_general, blocks, plan);
    }
    int pack_size = PACK_BYTES / dtype_size(arrays[0]->type);
    align_packs(&plan, arrays, pack_size);
    int64_t blocks =
        grid_for(ctx, divide_up(plan.size + plan.skew, pack_size), blocks_per_multiprocessor);
    return blocks && launch_counting<dense_plan>(ctx, kernel, blocks, plan);
}

// What passes of one loss leave for each other.
struct loss_state {
    tally counted;
    bool skip;
};

} // namespace

bool JOIN(cuda_map_, REAL_BITS)(context *ctx, const map_job *job) {
    return run_pass(ctx, job, totals_into(nullptr, nullptr, nullptr), nullptr);
}

// The host never waits here. The counting pass and the last are skipped on the GPU after a guess
// that held, and the last after a check that failed.
bool JOIN(cuda_loss_, REAL_BITS)(context *ctx, const loss_job *job) {
    if (!job->mean && !job->checked) {
        map_job pass = loss_pass(job, false);
        return run_pass(ctx, &pass, totals_into(nullptr, job->sum, nullptr), nullptr);
    }
    auto *state = (loss_state *)cuda_scratch(ctx, sizeof(loss_state));
    if (!state)
        return false;
    tally *counted = job->checked ? job->checked : &state->counted;
    totals_plan last = totals_into(counted, job->sum, job->mean ? counted : nullptr);
    totals_plan count = totals_into(counted, nullptr, nullptr);
    count.counts_by_sum = job->has_sample_weight;
    if (must_count_first(job)) {
        count.found_bad = &state->skip;
    } else {
        totals_plan first = last;
        first.guess = view_size(job->shape);
        first.guess_held = divides_elements(job) ? &state->skip : nullptr;
        map_job pass = loss_pass(job, divides_elements(job));
        bool launched = run_pass(ctx, &pass, first, nullptr);
        if (!launched || !first.guess_held)
            return launched;
        count.skip = &state->skip;
    }
    map_job pass = counting_pass(job);
    bool launched = run_pass(ctx, &pass, count, nullptr);
    if (!launched || !has_results(job))
        return launched;
    last.counted = nullptr;
    last.skip = &state->skip;
    pass = loss_pass(job, false);
    return run_pass(ctx, &pass, last, divides_elements(job) ? counted : nullptr);
}
