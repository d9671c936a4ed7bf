// Runs a multi_label_job.
#include "cpu/row_values.h"
#include "cpu/thread_pool.h"

#define REAL_BITS 64
#include "math/multi_label.h"

enum { CHUNK_ROWS = 1024 };

typedef struct {
    const multi_label_job *job;
    int64_t rows;
    view flat[MULTI_OPERANDS];
} multi_label_plan;

static void run_chunk(void *shared_plan, int64_t chunk, int thread) {
    (void)thread;
    const multi_label_plan *plan = shared_plan;
    row_values row[MULTI_OPERANDS];
    for (int k = 0; k < MULTI_OPERANDS; k++)
        row[k] = first_row(plan->job, k);
    int64_t end = smaller((chunk + 1) * CHUNK_ROWS, plan->rows);
    for (int64_t number = chunk * CHUNK_ROWS; number < end; number++) {
        for (int k = 0; k < MULTI_OPERANDS; k++)
            if (row[k].data)
                row[k].data = view_element(&plan->flat[k], number);
        run_multi_label_row(&plan->job->task, row, number);
    }
}

bool cpu_multi_label(context *ctx, const multi_label_job *job) {
    (void)ctx;
    const view *x = job->arrays[MULTI_X];
    int order[MAX_DIMS];
    multi_label_plan plan;
    plan.job = job;
    plan.rows = job->task.rows;
    visiting_order(x, true, order);
    for (int k = 0; k < MULTI_OPERANDS && plan.rows > 0; k++)
        if (job->arrays[k])
            view_flatten(&plan.flat[k], job->arrays[k], x, order, x->ndim - 1);
    int64_t chunks = divide_up(plan.rows, CHUNK_ROWS);
    parallel_for(chunks, threads_for(chunks), run_chunk, &plan);
    return true;
}
