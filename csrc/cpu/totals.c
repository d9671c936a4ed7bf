#include "cpu/totals.h"

#include "cpu/cpu.h"
#include "cpu/thread_pool.h"

typedef struct {
    totals_task *task;
    void *job;
    chunk_totals *each;
} totals_job;

static void run_chunk(void *shared, int64_t chunk, int thread) {
    const totals_job *work = shared;
    chunk_totals own = NO_TOTALS; // neighbours in `each` would share cache lines
    work->task(work->job, chunk, thread, &own);
    if (work->each)
        work->each[chunk] = own;
}

bool parallel_totals(context *ctx, int64_t chunks, int threads, totals_task *task, void *job,
                     chunk_totals *all) {
    chunk_totals few[16];
    totals_job work = {task, job, all ? few : NULL};
    if (all && chunks > COUNT_OF(few))
        work.each = cpu_scratch(ctx, chunks * (int64_t)sizeof(chunk_totals));
    if (all && !work.each)
        return false;
    parallel_for(chunks, threads, run_chunk, &work);
    if (!all)
        return true;
    *all = NO_TOTALS;
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        total_merge(&all->sum, &work.each[chunk].sum);
        total_merge(&all->count, &work.each[chunk].count);
        all->first_bad = smaller(all->first_bad, work.each[chunk].first_bad);
    }
    return true;
}
