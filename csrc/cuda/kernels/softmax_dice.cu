// Runs a softmax_dice_job, with a thread for each position.
#include "cuda/layout.cuh"
#include "cuda/reduce.cuh"
#include "cuda/row_values.cuh"

#include "math/softmax_dice.h"

DEVICE overlap_terms merged(overlap_terms a, overlap_terms b) {
    UNROLL
    for (int i = 0; i < DICE_SUMS; i++)
        a.sum[i] += b.sum[i];
    return a;
}

struct counted_positions {
    int count;
};

DEVICE counted_positions merged(counted_positions a, counted_positions b) {
    return {a.count + b.count};
}

namespace {

enum { X, LABELS, EMITTED, OPERANDS };
// A thread adds up a few positions, which share the cost of the block's sum for each class.
enum { OWN_POSITIONS = 4, STEP_POSITIONS = OWN_POSITIONS * BLOCK, MOST_PARTS = 2048 };

struct dice_plan {
    softmax_dice_job job;
    row_values first[OPERANDS]; // along the classes
    layout<OPERANDS> joint;
    int64_t chunks; // of a group
    dice_part *parts;
    bool has_smoothing;
};

struct measured_position {
    dice_position at;
    real max;
    int64_t x_offset, emitted_offset;
};

DEVICE real logit_of(const dice_plan &plan, const measured_position &position, int64_t c) {
    row_values x = plan.first[X];
    x.data += position.x_offset;
    return value_at(x, c);
}

DEVICE real exponential_at(const dice_plan &plan, const measured_position &position, int64_t c) {
    return exp_nonpositive(below_max(logit_of(plan, position, c), position.max));
}

// Unless it `exists`, it is ignored.
DEVICE measured_position measure_position(const dice_plan &plan, int64_t number, bool exists) {
    int64_t offsets[OPERANDS];
    find_offsets(plan.joint, exists ? number : 0, offsets);
    label_rules rules = plan.job.softmax.rules;
    measured_position position = {{}, -INFINITY, offsets[X], offsets[EMITTED]};
    int64_t label =
        read_class(plan.first[LABELS].data + offsets[LABELS], plan.first[LABELS].type, rules);
    NO_UNROLL
    for (int64_t c = 0; c < rules.classes; c++)
        position.max = at_least(position.max, logit_of(plan, position, c));
    lane_sum rest = no_sum();
    real largest = 0;
    NO_UNROLL
    for (int64_t c = 0; c < rules.classes; c++)
        add_finite(&rest, all_but_largest(exponential_at(plan, position, c), &largest));
    position.at = position_of(exists ? (real)label : K(IGNORED_LABEL), {position.max, rest.sum});
    return position;
}

// The block's step of positions from `first` on, of a group that has them up to `end`.
DEVICE void add_step(const dice_plan &plan, dice_part *parts, int64_t first, int64_t end) {
    measured_position own[OWN_POSITIONS];
    counted_positions counted = {};
    UNROLL
    for (int i = 0; i < OWN_POSITIONS; i++) {
        int64_t number = first + i * BLOCK + threadIdx.x;
        own[i] = measure_position(plan, number, number < end);
        counted.count += position_counts(own[i].at);
    }
    counted = reduce_block<false>(counted);
    NO_UNROLL
    for (int64_t c = 0; c < plan.job.softmax.rules.classes; c++) {
        overlap_terms terms = {};
        UNROLL
        for (const measured_position &each : own)
            add_position(&terms, each.at, c, exponential_at(plan, each, c),
                         plan.has_smoothing ? 0 : least_probability(logit_of(plan, each, c)));
        terms = reduce_block<false>(terms);
        if (threadIdx.x > 0)
            continue;
        UNROLL
        for (int i = 0; i < DICE_SUMS; i++)
            compensated_add(&parts[c].sum[i], terms.sum[i]);
        parts[c].has_positions |= counted.count > 0;
    }
}

__global__ void __launch_bounds__(BLOCK, 1) sum_classes(GRID_CONSTANT dice_plan plan) {
    const softmax_dice_job &job = plan.job;
    int64_t classes = job.softmax.rules.classes;
    for (int64_t part = blockIdx.x; part < job.groups * plan.chunks; part += gridDim.x) {
        dice_part *parts = plan.parts + part * classes;
        for (int64_t c = 0; threadIdx.x == 0 && c < classes; c++)
            parts[c] = {};
        int64_t end = (part / plan.chunks + 1) * job.positions;
        for (int64_t first = end - job.positions + part % plan.chunks * STEP_POSITIONS; first < end;
             first += plan.chunks * STEP_POSITIONS)
            add_step(plan, parts, first, end);
    }
}

OUT_OF_LINE void finish_item(const dice_plan &plan, int64_t item) {
    finish_dice_item(&plan.job, plan.parts, plan.chunks, item);
}

__global__ void __launch_bounds__(BLOCK, 1) finish_items(GRID_CONSTANT dice_plan plan) {
    for (int64_t item = grid_thread(); item < plan.job.groups * plan.job.softmax.rules.classes;
         item += grid_threads())
        finish_item(plan, item);
}

__global__ void __launch_bounds__(BLOCK, 1) emit_gradient(GRID_CONSTANT dice_plan plan) {
    const softmax_dice_job &job = plan.job;
    int64_t classes = job.softmax.rules.classes;
    for (int64_t number = grid_thread(); number < job.groups * job.positions;
         number += grid_threads()) {
        measured_position position = measure_position(plan, number, true);
        int64_t first_item = divide_index(number, job.positions) * classes;
        slope_sums sums = {};
        bool has_slope = false;
        NO_UNROLL
        for (int64_t c = 0; c < classes; c++) {
            dice_slopes own = slopes_of_item(&job, first_item + c);
            has_slope |= own.a != 0 || own.b != 0;
            add_slope(&sums, position.at, c, exponential_at(plan, position, c), own);
        }
        centred_slopes centred = centre_slopes(sums, position.at);
        row_values grad = plan.first[EMITTED];
        grad.data += position.emitted_offset;
        NO_UNROLL
        for (int64_t c = 0; c < classes; c++) {
            real value =
                softmax_dice_gradient(centred, position.at, c, exponential_at(plan, position, c),
                                      slopes_of_item(&job, first_item + c));
            set_value(grad, c, has_slope ? value : 0);
        }
    }
}

} // namespace

bool JOIN(cuda_softmax_dice_, REAL_BITS)(context *ctx, const softmax_dice_job *job) {
    const row_job &softmax = job->softmax;
    const view *arrays[OPERANDS] = {softmax.x, softmax.labels, softmax.emitted};
    dice_plan plan = {*job};
    row_layout axes;
    lay_out_rows(&axes, &softmax);
    for (int k = 0; k < OPERANDS; k++)
        if (arrays[k])
            plan.first[k] = {arrays[k]->data, broadcast_stride(arrays[k], softmax.x, softmax.axis),
                             arrays[k]->type};
    if (!plan_layout(ctx, &plan.joint, arrays, softmax.x, axes.order, axes.row_axes))
        return false;
    if (softmax.emitted) {
        int64_t blocks = grid_for(ctx, axes.rows, 8);
        return blocks && launch(ctx, emit_gradient, blocks, plan);
    }
    plan.has_smoothing = job->smooth != 0;
    plan.chunks = smaller(divide_up(job->positions, STEP_POSITIONS),
                          divide_up(MOST_PARTS, larger(job->groups, 1)));
    int64_t items = job->groups * softmax.rules.classes;
    plan.parts =
        (dice_part *)cuda_scratch(ctx, saturated_product(items * plan.chunks, sizeof(dice_part)));
    int64_t summing = plan.parts ? grid_for(ctx, job->groups * plan.chunks * BLOCK, 8) : 0;
    int64_t finishing = summing ? grid_for(ctx, items, 8) : 0;
    return finishing && launch(ctx, sum_classes, summing, plan) &&
           launch(ctx, finish_items, finishing, plan);
}
