// Plans elementwise passes: chooses a dense or the general kernel, and chains the passes of a loss.
#pragma once

#include "cuda/map/dense.cuh"
#include "cuda/map/general.cuh"

#include <numeric>

namespace {

// The includer defines this. It is null if the op has no kernel for the dtype.
dense_kernel *dense_kernel_for(elementwise_op op, dtype type);

// An operand as `indexing` takes it: it steps evenly along some neighbouring axes, and is broadcast
// along the others.
struct broadcast {
    bool is_regular;
    int64_t stride, repeat, period; // the period is 0 if the values never start again
};

broadcast broadcast_of(const layout<OPERANDS> &joint, int k) {
    broadcast found = {true, 0, 1, 1};
    int axis = joint.ndim - 1;
    for (; axis >= 0 && joint.strides[axis][k] == 0; axis--)
        found.repeat *= joint.shape[axis];
    if (axis < 0)
        return {true, 0, 1, 0};
    found.stride = joint.strides[axis][k];
    for (; axis >= 0 && joint.strides[axis][k] == found.stride * found.period; axis--)
        found.period *= joint.shape[axis];
    if (axis < 0)
        found.period = 0;
    for (; axis >= 0; axis--)
        found.is_regular &= joint.strides[axis][k] == 0;
    return found;
}

bool is_dense(const general_plan &plan, int k, dtype type) {
    broadcast found = broadcast_of(plan.joint, k);
    return found.is_regular && found.stride == dtype_size(type) && found.repeat == 1 &&
           !found.period;
}

// Returns false if no dense kernel can read it. `cycle` is raised to the positions after which the
// input starts again. As cycles are products of the last axes, the longest is a multiple of all.
bool plan_input(const general_plan &general, int k, int pack_size, dense_plan *plan,
                int64_t *cycle) {
    const operand &given = general.inputs[k];
    dense_input &input = plan->inputs[k];
    broadcast found = broadcast_of(general.joint, k);
    if (!found.is_regular || !fits_int32(found.stride))
        return false;
    input.data = given.data;
    input.type = given.type;
    input.constant = given.constant;
    input.stride = (int)found.stride;
    if (found.stride == 0)
        return true;
    bool is_like_main = given.type == plan->type;
    if (is_dense(general, k, given.type)) {
        input.access = is_like_main ? LIKE_MAIN : CONVERTED;
        input.body = given.data + plan->head * found.stride;
        return is_like_main || is_loss_op(general.op);
    }
    if (!is_loss_op(general.op) || !fits_int32(general.size))
        return false;
    input.repeat = divisor_of(found.repeat);
    if (found.period) {
        input.period = (uint32_t)found.period;
        input.cycles = divisor_of(found.period);
        *cycle = larger(*cycle, found.repeat * found.period);
    } else {
        bool has_whole_packs = found.repeat % pack_size == 0 && plan->head == 0;
        input.access = has_whole_packs && given.type == REAL_DTYPE ? BY_PACK : BY_ELEMENT;
    }
    return true;
}

// Packs are laid on an output's 16-byte boundaries, as only loads can be shifted. Under a sum they
// start with the arrays instead, so that the same values give the same bits at any address.
int64_t elements_before_packs(const general_plan &plan, int pack_size) {
    const operand *aligned = &plan.inputs[0];
    for (const operand &output : plan.outputs)
        aligned = output.data ? &output : aligned;
    uintptr_t position = (uintptr_t)aligned->data / dtype_size(aligned->type);
    return plan.totals.sum || plan.totals.counts_by_sum
               ? 0
               : smaller((int64_t)(-position % pack_size), plan.size);
}

// Whether a pass is dense does not depend on addresses, since the order of a sum follows from it.
bool plan_dense(const general_plan &general, dense_plan *plan, int64_t *cycle) {
    const operand &main = general.inputs[0];
    // Packs are numbered in 32 bits, and a thread counts in float32.
    if (!main.data || !is_dense(general, 0, main.type) || general.size >> 32)
        return false;
    bool takes_any_type = is_check(general.op) && !dense_kernel_for(general.op, main.type);
#define LIST_TYPE(id, T) id,
    const dtype built[] = {DENSE_TYPES(LIST_TYPE)};
    *plan = {general, takes_any_type ? built[0] : main.type};
    int pack_size = PACK_BYTES / dtype_size(plan->type);
    plan->head = (int)elements_before_packs(general, pack_size);
    plan->packs = (uint32_t)((general.size - plan->head) / pack_size);
    for (int k = 0; k < STORED_OUTPUTS; k++) {
        const operand &output = general.outputs[k];
        if (!output.data)
            continue;
        bool is_wider = is_loss_op(general.op) && k == 0 && output.type == REAL_DTYPE;
        if (!is_dense(general, MAX_INPUTS + k, output.type) ||
            (output.type != main.type && !is_wider))
            return false;
        plan->outputs[k] = {output, output.data + plan->head * dtype_size(output.type)};
    }
    for (int k = 0; k < MAX_INPUTS; k++) {
        if (!plan_input(general, k, pack_size, plan, cycle))
            return false;
        plan->reloaded |= (plan->inputs[k].access != SAME_EVERY_TRIP) << k;
    }
    return dense_kernel_for(general.op, plan->type) != nullptr;
}

// Many short blocks share the memory system best, but a block that counts, or that reads a cycle,
// needs more packs to pay for that.
int blocks_per_multiprocessor(const map_plan &plan, int64_t cycle) {
    return plan.totals.counted || plan.totals.sum || cycle > 1 ? 6 : 64;
}

bool launch_dense(context *ctx, dense_kernel *kernel, dense_plan *plan, int64_t cycle) {
    int64_t blocks = grid_for(ctx, plan->packs, blocks_per_multiprocessor(*plan, cycle));
    if (!blocks)
        return false;
    // A thread meets the same part of the cycle on every trip, or makes only one. An even step
    // keeps a warp's packs in whole sectors.
    int64_t pack_size = PACK_BYTES / dtype_size(plan->type);
    int64_t unit = std::lcm<int64_t>(cycle / std::gcd(cycle, pack_size), 2);
    int64_t step = smaller(larger(blocks * BLOCK / unit, 1) * unit, larger(plan->packs, 1));
    plan->step = (uint32_t)step;
    return launch_counting(ctx, kernel, divide_up(step, BLOCK), *plan);
}

bool run_pass(context *ctx, const map_job *job, const totals_plan &totals, const tally *scaled_by) {
    general_plan plan = {{view_size(job->shape), {}, scaled_by, totals}, job->op};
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
    int order[MAX_DIMS];
    visiting_order(job->shape, job->in_c_order, order);
    if (!plan_layout(ctx, &plan.joint, arrays, job->shape, order, job->shape->ndim))
        return false;

    dense_plan dense;
    int64_t cycle = 1;
    if (!job->in_c_order && plan_dense(plan, &dense, &cycle))
        return launch_dense(ctx, dense_kernel_for(job->op, dense.type), &dense, cycle);
    int64_t blocks = grid_for(ctx, plan.size, totals.counted || totals.sum ? 16 : 1024);
    return blocks && launch_counting(ctx, map_general, blocks, plan);
}

// What passes of one loss leave for each other.
struct loss_state {
    tally counted;
    bool skip;
};

// The host never waits here. The last pass is skipped on the GPU after a guess that held, or a
// check that failed.
bool run_loss(context *ctx, const loss_job *job) {
    if (!job->mean && !job->checked) {
        map_job pass = loss_pass(job, false);
        return run_pass(ctx, &pass, totals_into(nullptr, job->sum, nullptr), nullptr);
    }
    auto *state = (loss_state *)cuda_scratch(ctx, sizeof(loss_state));
    if (!state)
        return false;
    tally *counted = job->checked ? job->checked : &state->counted;
    totals_plan last = totals_into(nullptr, job->sum, job->mean ? counted : nullptr);
    bool counts_first = must_count_first(job);
    totals_plan first = counts_first ? totals_into(nullptr, nullptr, nullptr) : last;
    first.counted = counted;
    if (counts_first) {
        first.counts_by_sum = job->has_sample_weight;
        first.found_bad = &state->skip;
    } else if (divides_elements(job)) {
        first.guess = view_size(job->shape);
        first.guess_held = &state->skip;
    }
    map_job pass = counts_first ? counting_pass(job) : loss_pass(job, divides_elements(job));
    bool launched = run_pass(ctx, &pass, first, nullptr);
    if (!launched || !(counts_first ? has_results(job) : divides_elements(job)))
        return launched;
    last.skip = &state->skip;
    pass = loss_pass(job, false);
    return run_pass(ctx, &pass, last, divides_elements(job) ? counted : nullptr);
}

} // namespace
