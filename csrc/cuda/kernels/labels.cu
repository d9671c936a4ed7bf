// Checks and counts class labels, with a thread for each.
#include "cuda/layout.cuh"
#include "cuda/totals.cuh"

namespace {

struct label_plan {
    int64_t size;
    const char *labels, *weights; // either may be null
    dtype label_type, weight_type;
    int64_t weight_stride;
    label_rules rules;
    totals_plan totals;
    layout<1> joint;
};

__global__ void __launch_bounds__(BLOCK, 2) count_labels(label_plan plan) {
    totals own = no_totals();
    for (int64_t number = grid_thread(); number < plan.size; number += grid_threads()) {
        int64_t offset[1];
        find_offsets(plan.joint, number, offset);
        int64_t label = plan.labels ? class_of(plan.labels + offset[0], plan.label_type, plan.rules)
                                    : (int64_t)NO_LABEL;
        real weight =
            plan.weights && label >= 0
                ? load_element(plan.weights + label * plan.weight_stride, plan.weight_type)
                : K(1);
        if (label != IGNORED_LABEL)
            count_item(&own, weight, label == BAD_LABEL, number);
    }
    leave_part(plan.totals, own);
}

} // namespace

bool JOIN(cuda_labels_, REAL_BITS)(context *ctx, const label_job *job) {
    label_plan plan = {job->size};
    plan.rules = job->rules;
    plan.totals = totals_into(job->counted, nullptr, nullptr);
    if (const view *weights = job->weights) {
        plan.weights = weights->data;
        plan.weight_type = weights->type;
        plan.weight_stride = weights->strides[0];
    }
    if (const view *labels = job->labels) {
        plan.labels = labels->data;
        plan.label_type = labels->type;
        int order[MAX_DIMS];
        visiting_order(labels, true, order);
        if (!plan_layout(ctx, &plan.joint, &labels, labels, order, labels->ndim))
            return false;
    }
    int64_t blocks = grid_for(ctx, plan.size, 4);
    return blocks && launch_counting(ctx, count_labels, blocks, plan);
}
