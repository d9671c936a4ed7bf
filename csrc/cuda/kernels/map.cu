// Elementwise ops: a dense kernel for each op and dtype, and one general kernel for the rest.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"
#include "math/elementwise.h"

namespace {

#define DEFINE_OP(formula, arrays, attributes, outputs)                              \
    struct op_##formula {                                                            \
        static constexpr int ARRAYS = arrays, OUTPUTS = outputs;                     \
        static constexpr bool COUNTS = OP_##formula < COUNTING_OP_COUNT;             \
        DEVICE results apply(const lane in[], [[maybe_unused]] const lane fixed[]) { \
            return APPLY(formula, arrays, attributes, outputs, in, fixed);           \
        }                                                                            \
    };
ELEMENTWISE_OPS(DEFINE_OP)

struct operand {
    char *data; // null for a constant input or a dropped output
    dtype type;
    real constant;
};

struct dense_plan {
    int64_t size;
    operand inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
    real attributes[MAX_ATTRIBUTES];
    bool divide_by_count;
    int skew;     // the first pack starts this many elements before the arrays do
    bool aligned; // every array is aligned at the start of each pack
    totals_plan totals;
};

struct general_plan : dense_plan {
    elementwise_op op;
    layout<MAX_INPUTS + MAX_OUTPUTS> joint;
};

DEVICE void load_attributes(const dense_plan &plan, lane (&fixed)[MAX_ATTRIBUTES]) {
    UNROLL
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        fixed[i] = plan.attributes[i];
    if (plan.divide_by_count)
        fixed[0] = (real)plan.totals.counted->inverse;
}

// Labels and losses often have another type than the logits: bool or float32 beside bfloat16.
template <class Op, class T, int N>
DEVICE void load_operand(const operand &input, int64_t first, real (&values)[N]) {
    if (!input.data) {
        UNROLL
        for (int i = 0; i < N; i++)
            values[i] = input.constant;
    } else if (Op::COUNTS && input.type == REAL_DTYPE) {
        widen_pack(load_pack<real, N>(input.data, first), values);
    } else if (Op::COUNTS && input.type == DT_BOOL) {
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
    real kept = 0;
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
        kept += result.value[Op::OUTPUTS - 1];
    }
    UNROLL
    for (int k = 0; k < Op::OUTPUTS - Op::COUNTS; k++) {
        if (!plan.outputs[k].data)
            continue;
        if (Op::COUNTS && plan.outputs[k].type == REAL_DTYPE)
            store_pack<real>(plan.outputs[k].data, first, out[k]);
        else
            store_pack<T>(plan.outputs[k].data, first, out[k]);
    }
    if (Op::COUNTS && plan.totals.sum) {
        UNROLL
        for (int i = 0; i < N; i++)
            add_term(&own->sum, out[0][i]);
    }
    return kept;
}

template <class Op, class T, int N>
DEVICE real map_partial_pack(const dense_plan &plan, const lane fixed[], int64_t first,
                             totals *own) {
    real kept = 0;
    NO_UNROLL
    for (int64_t index = larger(first, 0); index < smaller(first + N, plan.size); index++)
        kept += map_whole_pack<Op, T, 1>(plan, fixed, index, own);
    return kept;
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
        real kept = whole ? map_whole_pack<Op, T, N>(plan, fixed, first, &own)
                          : map_partial_pack<Op, T, N>(plan, fixed, first, &own);
        if (!Op::COUNTS || !plan.totals.parts)
            continue;
        count_item(&own, kept, is_nan(kept), larger(first, 0));
        if (plan.totals.is_guess && first >= 0 && kept != N)
            break; // the guess has failed, or this was the last pack
    }
    if (Op::COUNTS)
        leave_part(plan.totals, own);
}

template <class Op> DEVICE results apply_counting(const lane in[], const lane fixed[], real *kept) {
    results result = Op::apply(in, fixed);
    *kept = result.value[Op::OUTPUTS - 1];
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
        int64_t offsets[MAX_INPUTS + MAX_OUTPUTS];
        find_offsets(plan.joint, index, offsets);
        lane in[MAX_INPUTS];
        UNROLL
        for (int k = 0; k < MAX_INPUTS; k++) {
            const operand &input = plan.inputs[k];
            in[k] = input.data ? load_element(input.data + offsets[k], input.type) : input.constant;
        }
        results result = {};
        real kept = 0;
        switch (plan.op) {
#define APPLY_CASE(formula, arrays, attributes, outputs) \
    case OP_##formula: result = apply_counting<op_##formula>(in, fixed, &kept); break;
            ELEMENTWISE_OPS(APPLY_CASE)
        default: break;
        }
        UNROLL
        for (int k = 0; k < MAX_OUTPUTS; k++) {
            const operand &output = plan.outputs[k];
            if (output.data)
                store_element(output.data + offsets[MAX_INPUTS + k], output.type, result.value[k]);
        }
        if (!plan.totals.parts)
            continue;
        add_term(&own.sum, result.value[0]);
        count_item(&own, kept, is_nan(kept), index);
        if (plan.totals.is_guess && kept != 1)
            break;
    }
    leave_part(plan.totals, own);
}

typedef void dense_kernel(dense_plan);

template <class T> dense_kernel *dense_kernel_of(elementwise_op op) {
#define DENSE_KERNEL(formula, arrays, attributes, outputs) map_dense<op_##formula, T>,
    static dense_kernel *const kernels[] = {ELEMENTWISE_OPS(DENSE_KERNEL)};
    return kernels[op];
}

// Null unless a dense kernel can do the job. The choice does not look at addresses, since the order
// of a sum follows from it.
dense_kernel *choose_dense(const map_job *job, const general_plan &plan,
                           const view *const arrays[]) {
    if (!arrays[0] || job->in_c_order || plan.joint.ndim > 1)
        return nullptr;
    for (int k = 0; k < MAX_INPUTS + MAX_OUTPUTS; k++) {
        if (!arrays[k])
            continue;
        dtype type = arrays[k]->type;
        bool beside = job->op < COUNTING_OP_COUNT && (type == REAL_DTYPE || type == DT_BOOL);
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
    plan->skew = plan->totals.sum ? 0 : (int)(past_boundary / dtype_size(arrays[0]->type));
    plan->aligned = true;
    for (int k = 0; k < MAX_INPUTS + MAX_OUTPUTS; k++) {
        int64_t size = arrays[k] ? dtype_size(arrays[k]->type) : 0;
        if (size &&
            ((intptr_t)arrays[k]->data - plan->skew * size) % smaller(PACK_BYTES, pack_size * size))
            plan->aligned = false;
    }
}

} // namespace

bool JOIN(cuda_map_, REAL_BITS)(context *place, const map_job *job) {
    general_plan plan = {};
    const view *arrays[MAX_INPUTS + MAX_OUTPUTS] = {};
    op_arity arity = arity_of(job->op);
    for (int k = 0; k < arity.arrays; k++) {
        arrays[k] = job->inputs[k].array;
        plan.inputs[k] = arrays[k] ? operand{arrays[k]->data, arrays[k]->type}
                                   : operand{nullptr, REAL_DTYPE, (real)job->inputs[k].constant};
    }
    for (int k = 0; k < arity.outputs; k++) {
        arrays[MAX_INPUTS + k] = job->outputs[k];
        if (job->outputs[k])
            plan.outputs[k] = {job->outputs[k]->data, job->outputs[k]->type};
    }
    for (int i = 0; i < arity.attributes; i++)
        plan.attributes[i] = (real)job->attributes[i];
    plan.op = job->op;
    plan.size = view_size(job->shape);
    plan.divide_by_count = job->divide_by_count;
    plan.totals = totals_into(job->counted, job->sum, job->mean ? job->counted : nullptr);
    plan.totals.size = plan.size;
    plan.totals.is_guess = job->is_guess;
    plan.totals.is_correction = job->is_correction;
    int order[MAX_DIMS];
    visiting_order(job->shape, job->in_c_order, order);
    if (!plan_layout(place, &plan.joint, arrays, job->shape, order, job->shape->ndim))
        return false;

    // Many short blocks share the memory system best, but each block of a count leaves a part.
    int blocks_per_multiprocessor = job->counted ? 16 : 1024;
    dense_kernel *kernel = choose_dense(job, plan, arrays);
    if (!kernel) {
        int64_t blocks = grid_for(place, plan.size, blocks_per_multiprocessor);
        return blocks && launch_counting(place, map_general, blocks, plan);
    }
    int pack_size = PACK_BYTES / dtype_size(arrays[0]->type);
    align_packs(&plan, arrays, pack_size);
    int64_t blocks =
        grid_for(place, divide_up(plan.size + plan.skew, pack_size), blocks_per_multiprocessor);
    return blocks && launch_counting<dense_plan>(place, kernel, blocks, plan);
}
