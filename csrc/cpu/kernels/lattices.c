// The recurrences that run in float64 whatever their input is: alignment, RNN-T and the CRF.
#include "cpu/team.h"

#if REAL_BITS == 64

#include "math/sequences/crf_tasks.h"
#include "math/sequences/lattices.h"

static int64_t working_bytes(const sequence_job *job, const target_sequence *sequence) {
    return lattice_bytes(job, sequence->frames, sequence->length);
}

static bool run(team *own, const sequence_job *job, const target_sequence *sequence, double scale,
                double *loss) {
    *loss = run_lattice(own, job, *sequence, scale);
    return true;
}

static void run_task(const void *job, int64_t number, team *own) { run_crf_task(own, job, number); }

static bool run_crf(context *ctx, const crf_job *job) {
    int64_t count = count_crf_tasks(job);
    queued_task *tasks = cpu_scratch(ctx, count * (int64_t)sizeof *tasks);
    if (!tasks)
        return false;
    double tags = (double)job->rules.classes;
    double steps = (double)job->sequences * (double)job->steps;
    double cost =
        job->pass == SEQUENCE_PASS ? steps * (100 + tags * tags / 8) : steps + tags * tags;
    for (int64_t number = 0; number < count; number++)
        tasks[number] = (queued_task){number, cost / (double)count};
    return run_queue(ctx, tasks, count, crf_bytes(job), run_task, job);
}

const sequence_kernels KERNEL_TABLE(lattices) = {working_bytes, run};
const crf_kernels KERNEL_TABLE(crf) = {run_crf};

#else

const sequence_kernels KERNEL_TABLE(lattices) = {NULL};
const crf_kernels KERNEL_TABLE(crf) = {NULL};

#endif
