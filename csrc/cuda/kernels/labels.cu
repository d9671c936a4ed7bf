// Checks and counts class labels, with a thread for each.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"

namespace {

enum { ONE_BLOCKS_LABELS = 8192 };

struct label_plan {
    int64_t size;
    const char *labels, *weights, *sample_weights; // any may be null
    dtype label_type, weight_type, sample_weight_type;
    int64_t weight_stride;
    label_rules rules;
    bool checks_weights;
    totals_plan totals;
    layout<2> joint; // of the labels and the sample weights
};

DEVICE void count_label(const label_plan &plan, int64_t label, real sample_weight, int64_t number,
                        totals *own) {
    if (label == IGNORED_LABEL || sample_weight == 0)
        return;
    real weight = plan.weights && label >= 0
                      ? load_element(plan.weights + label * plan.weight_stride, plan.weight_type)
                      : 1;
    count_item(own, weight * sample_weight,
               label == BAD_LABEL || (plan.checks_weights && sample_weight < 0), number);
}

__global__ void __launch_bounds__(MAX_BLOCK) count_labels(label_plan plan) {
    totals own = no_totals();
    for (int64_t number = grid_thread(); number < plan.size; number += grid_threads()) {
        int64_t offset[2];
        find_offsets(plan.joint, number, offset);
        int64_t label = plan.labels
                            ? read_class(plan.labels + offset[0], plan.label_type, plan.rules)
                            : (int64_t)NO_LABEL;
        real sample_weight = plan.sample_weights ? load_element(plan.sample_weights + offset[1],
                                                                plan.sample_weight_type)
                                                 : 1;
        count_label(plan, label, sample_weight, number, &own);
    }
    leave_part(plan.totals, own);
}

// The same as class_of_integer(label, rules) >= 0, in fewer instructions.
DEVICE bool is_counted_class(int64_t label, label_rules rules) {
    int64_t ignored = rules.ignores ? rules.ignore_index : -1;
    return (uint64_t)label < (uint64_t)rules.classes && label != ignored;
}

// For dense int64 labels without weights. Beside a few classes, those are most of a loss's bytes.
__global__ void __launch_bounds__(MAX_BLOCK) count_dense_labels(label_plan plan) {
    totals own = no_totals();
    int ordinary = 0;
    for (int number = (int)grid_thread(); number < (int)plan.size; number += (int)grid_threads()) {
        int64_t label = ((const int64_t *)plan.labels)[number];
        if (is_counted_class(label, plan.rules))
            ordinary++;
        else if (class_of_integer(label, plan.rules) == BAD_LABEL)
            count_label(plan, BAD_LABEL, 1, number, &own);
    }
    add_count(&own.count, ordinary);
    leave_part(plan.totals, own);
}

} // namespace

bool JOIN(cuda_labels_, REAL_BITS)(context *ctx, const label_job *job) {
    label_plan plan = {view_size(job->shape)};
    plan.rules = job->rules;
    plan.checks_weights = job->checks_weights;
    plan.totals = totals_into(job->counted, nullptr, nullptr);
    if (const view *weights = job->weights) {
        plan.weights = weights->data;
        plan.weight_type = weights->type;
        plan.weight_stride = weights->strides[0];
    }
    if (const view *labels = job->labels) {
        plan.labels = labels->data;
        plan.label_type = labels->type;
    }
    if (const view *weights = job->sample_weights) {
        plan.sample_weights = weights->data;
        plan.sample_weight_type = weights->type;
    }
    const view *const arrays[] = {job->labels, job->sample_weights};
    int order[MAX_DIMS];
    visiting_order(job->shape, true, order);
    if (!plan_layout(ctx, &plan.joint, arrays, job->shape, order, job->shape->ndim))
        return false;
    bool is_dense = plan.label_type == DT_INT64 && plan.labels && !plan.weights &&
                    !plan.sample_weights && plan.size >> 30 == 0 && plan.joint.ndim == 1 &&
                    plan.joint.strides[0][0] == sizeof(int64_t);
    // One block needs no launch to merge its count.
    int64_t blocks = plan.size <= ONE_BLOCKS_LABELS ? 1 : grid_for(ctx, plan.size / 16, 2);
    int threads = plan.size <= BLOCK ? BLOCK : (int)MAX_BLOCK;
    return blocks && launch_counting(ctx, is_dense ? count_dense_labels : count_labels, blocks,
                                     plan, threads);
}
