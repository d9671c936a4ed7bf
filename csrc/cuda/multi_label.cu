// Runs a multi_label_job, with a thread for each row.
#define REAL_BITS 64
#include "cuda/layout.cuh"
#include "cuda/row_values.cuh"
#include "math/multi_label.h"

struct multi_label_plan {
    multi_label_task task;
    row_values first[MULTI_OPERANDS];
    layout<MULTI_OPERANDS> joint;
};

static __global__ void __launch_bounds__(BLOCK, 1) run_multi_label_rows(multi_label_plan plan) {
    for (int64_t number = grid_thread(); number < plan.task.rows; number += grid_threads()) {
        int64_t offsets[MULTI_OPERANDS];
        find_offsets(plan.joint, number, offsets);
        row_values row[MULTI_OPERANDS];
        UNROLL
        for (int k = 0; k < MULTI_OPERANDS; k++) {
            row[k] = plan.first[k];
            row[k].data += offsets[k];
        }
        run_multi_label_row(&plan.task, row, number);
    }
}

bool cuda_multi_label(context *ctx, const multi_label_job *job) {
    view rows; // with one class, as a layout takes an empty shard for no rows at all
    view_assign(&rows, job->arrays[MULTI_X]);
    rows.shape[rows.ndim - 1] = 1;
    int order[MAX_DIMS];
    multi_label_plan plan = {job->task};
    visiting_order(&rows, true, order);
    for (int k = 0; k < MULTI_OPERANDS; k++)
        plan.first[k] = first_row(job, k);
    int64_t blocks = grid_for(ctx, plan.task.rows, 8);
    return blocks && plan_layout(ctx, &plan.joint, job->arrays, &rows, order, rows.ndim - 1) &&
           launch(ctx, run_multi_label_rows, blocks, plan);
}
