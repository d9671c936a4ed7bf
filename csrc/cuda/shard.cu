// Runs a shard_job, with a thread for each row.
#define REAL_BITS 64
#include "cuda/elements.cuh"
#include "cuda/layout.cuh"

DEVICE double value_at(row_values row, int64_t i) {
    return load_element(row.data + i * row.stride, row.type);
}

DEVICE void set_value(row_values row, int64_t i, double value) {
    char *element = row.data + i * row.stride;
    switch (row.type) {
    case DT_FLOAT16: *(uint16_t *)element = to_float16((float)value); break;
    case DT_BFLOAT16: *(uint16_t *)element = to_bfloat16((float)value); break;
    case DT_FLOAT32: *(float *)element = (float)value; break;
    default: *(double *)element = value; break;
    }
}

DEVICE int64_t label_at(row_values row, int64_t i, label_rules rules) {
    return class_of(row.data + i * row.stride, row.type, rules);
}

#include "math/shard_row.h"

struct shard_plan {
    shard_task task;
    int64_t rows;
    row_values first[SHARD_OPERANDS];
    layout<SHARD_OPERANDS> joint;
};

static __global__ void __launch_bounds__(BLOCK, 1) run_shard_rows(shard_plan plan) {
    for (int64_t number = grid_thread(); number < plan.rows; number += grid_threads()) {
        int64_t offsets[SHARD_OPERANDS];
        find_offsets(plan.joint, number, offsets);
        row_values row[SHARD_OPERANDS];
        UNROLL
        for (int k = 0; k < SHARD_OPERANDS; k++) {
            row[k] = plan.first[k];
            row[k].data += offsets[k];
        }
        run_shard_row(&plan.task, row, number);
    }
}

bool cuda_shard(context *place, const shard_job *job) {
    view rows; // with one class, as a layout takes an empty shard for no rows at all
    view_assign(&rows, job->arrays[SHARD_X]);
    rows.shape[rows.ndim - 1] = 1;
    int order[MAX_DIMS];
    shard_plan plan = {job->task, shard_rows(&rows, order)};
    for (int k = 0; k < SHARD_OPERANDS; k++)
        plan.first[k] = first_row(job, k);
    int64_t blocks = grid_for(place, plan.rows, 8);
    return blocks && plan_layout(place, &plan.joint, job->arrays, &rows, order, rows.ndim - 1) &&
           launch(place, run_shard_rows, blocks, plan);
}
