// Runs a pointwise loss in as few passes as its denominator allows.
#include "cpu/cpu.h"

static bool finish(const loss_job *job, const chunk_totals *totals, tally counted) {
    if (job->checked)
        *job->checked = counted;
    if (job->sum && counted.first_bad == NO_POSITION) // it may lie over an input
        store_scalar(job->sum, total_over(&totals->sum, job->mean ? counted.count : 1));
    return true;
}

// The job, if the kernels of loss_sums.c can do it. They only multiply by the upstream gradient.
static const loss_job *if_plain_sum(const loss_job *job) {
    bool weighted = job->has_weight || job->has_sample_weight;
    bool is_ordinary = !job->upstream.array && isnormal((float)job->upstream.constant);
    return job->sum && !weighted && is_ordinary ? job : NULL;
}

static bool count_then_run(context *ctx, const loss_job *job) {
    chunk_totals totals;
    map_job pass = counting_pass(job);
    if (!cpu_map_totals(ctx, &pass, COUNTS | (job->has_sample_weight ? SUMS : 0), NULL, &totals))
        return false;
    if (job->has_sample_weight)
        totals.count = totals.sum;
    tally counted = tally_of_totals(&totals);
    if (has_results(job) && counted.first_bad == NO_POSITION) {
        pass = loss_pass(job, false);
        pass.attributes[LOSS_SCALE] = divides_elements(job) ? counted.inverse : 1;
        if (!cpu_map_totals(ctx, &pass, job->sum ? SUMS : 0, if_plain_sum(job), &totals))
            return false;
    }
    return finish(job, &totals, counted);
}

bool cpu_loss(context *ctx, const loss_job *job) {
    if (must_count_first(job))
        return count_then_run(ctx, job);
    bool guesses = divides_elements(job);
    int wanted = (job->sum ? SUMS : 0) | (job->mean || job->checked ? COUNTS : 0);
    chunk_totals totals;
    map_job pass = loss_pass(job, guesses);
    if (!cpu_map_totals(ctx, &pass, wanted | (guesses ? GIVES_UP : 0), if_plain_sum(job), &totals))
        return false;
    tally counted = tally_of_totals(&totals);
    return guesses && counted.count != (double)view_size(job->shape)
               ? count_then_run(ctx, job)
               : finish(job, &totals, counted);
}
