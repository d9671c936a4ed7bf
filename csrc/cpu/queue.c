#include "cpu/queue.h"

#include "cpu/cpu.h"

#include <stdlib.h>

enum { COST_PER_THREAD = 30000 };

typedef struct {
    const queued_task *tasks;
    int64_t count;
    task_runner *run;
    const void *job;
    interrupts *watch;
    char *memory;
    int64_t thread_bytes;
    atomic_llong next, finished;
} queue;

static void work_through(void *shared_queue, int64_t chunk, int thread) {
    (void)chunk;
    queue *all = shared_queue;
    team own = {all->memory + thread * all->thread_bytes, all->watch, thread};
    for (int64_t i = all->next++; i < all->count; i = all->next++, all->finished++)
        if (keeps_going(&own, 1000))
            all->run(all->job, all->tasks[i].number, &own);
    while (thread == 0 && all->finished < all->count && !is_interrupted(all->watch, thread))
        yield_briefly();
}

static int costlier_first(const void *a, const void *b) {
    double difference = ((const queued_task *)b)->cost - ((const queued_task *)a)->cost;
    return (difference > 0) - (difference < 0);
}

bool run_queue(context *ctx, queued_task tasks[], int64_t count, int64_t thread_bytes,
               task_runner *run, const void *job) {
    double cost = 0;
    for (int64_t i = 0; i < count; i++)
        cost += tasks[i].cost;
    qsort(tasks, (size_t)count, sizeof *tasks, costlier_first);
    int threads = threads_for(larger((int64_t)fmin(cost / COST_PER_THREAD, (double)count), 1));
    queue all = {tasks, count, run, job, ctx->interrupts, .thread_bytes = thread_bytes};
    all.memory = cpu_scratch(ctx, saturated_product(threads, thread_bytes));
    if (!all.memory)
        return false;
    parallel_for(threads, threads, work_through, &all);
    return require_uninterrupted(ctx->interrupts, ctx->failed);
}
