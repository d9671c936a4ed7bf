// Carries out a softmax plan: each thread takes whole panels or, if there are few, parts of them.
#include "cpu/cpu.h"
#include "cpu/kernels/softmax/segments.h"
#include "cpu/pool.h"

// Segments are merged pairwise. One after another, each new maximum would round the sum again.
// NOLINTNEXTLINE(misc-no-recursion)
static void measure(const softmax_plan *plan, panel *rows, int thread, int64_t first, int64_t end,
                    panel_stats *stats) {
    if (end - first == 1) {
        segment part = segment_of(plan, rows, thread, first);
        (plan->along ? measure_along : measure_across)(&part, stats);
        return;
    }
    panel_stats later;
    int64_t middle = first + (end - first) / 2;
    measure(plan, rows, thread, first, middle, stats);
    measure(plan, rows, thread, middle, end, &later);
    merge_panel_stats(stats, &later, rows->count);
}

// Last to first, as the last to be measured is the likeliest to be in the cache.
static void emit(const softmax_plan *plan, panel *rows, int thread, int64_t first, int64_t end,
                 real own_max) {
    for (int64_t number = end - 1; plan->emitted.present && number >= first; number--) {
        segment part = segment_of(plan, rows, thread, number);
        part.own_max = own_max;
        (plan->along ? emit_along : emit_across)(&part);
    }
}

static void run_panels(void *shared_plan, int64_t chunk, int thread) {
    const softmax_plan *plan = shared_plan;
    chunk_totals totals = {.first_bad = NO_POSITION};
    panel rows;
    panel_stats stats;
    memset(rows.mail, 0, sizeof rows.mail);
    int64_t first = chunk * plan->chunk_panels;
    for (int64_t number = first; number < smaller(first + plan->chunk_panels, plan->panels);
         number++) {
        open_panel(plan, &rows, number);
        if (plan->job->input != CHECK_LABELS && plan->job->steps != AFTER_MEASURING)
            measure(plan, &rows, thread, 0, plan->segments, &stats);
        finish_panel(plan, &rows, &stats, &totals);
        emit(plan, &rows, thread, 0, plan->segments, 0);
    }
    if (plan->streams) {
        for (int row = 0; row < STREAMED_PANEL_ROWS; row++)
            send_all(&rows.mail[row]);
        finish_streaming();
    }
    plan->totals[chunk] = totals;
}

typedef struct {
    const softmax_plan *plan;
    panel *panels;
    panel_stats *stats;            // for each part of each panel
    real maxima[MAX_SHARED_TASKS]; // of each part's first row, as merging overwrites `stats`
} shared_panels;

static int64_t first_segment(const softmax_plan *plan, int64_t part) {
    return plan->segments * part / plan->parts;
}

static void measure_part(void *shared, int64_t task, int thread) {
    shared_panels *work = shared;
    int64_t part = task % work->plan->parts;
    measure(work->plan, &work->panels[task / work->plan->parts], thread,
            first_segment(work->plan, part), first_segment(work->plan, part + 1),
            &work->stats[task]);
    work->maxima[task] = work->stats[task].max[0];
}

static void emit_part(void *shared, int64_t task, int thread) {
    const shared_panels *work = shared;
    int64_t part = task % work->plan->parts;
    emit(work->plan, &work->panels[task / work->plan->parts], thread,
         first_segment(work->plan, part), first_segment(work->plan, part + 1), work->maxima[task]);
}

static bool run_shared_panels(context *place, const softmax_plan *plan) {
    int64_t tasks = plan->panels * plan->parts;
    shared_panels work = {plan, cpu_scratch(place, plan->panels * (int64_t)sizeof(panel)),
                          cpu_scratch(place, tasks * (int64_t)sizeof(panel_stats))};
    if (!work.panels || !work.stats)
        return false;
    for (int64_t number = 0; number < plan->panels; number++)
        open_panel(plan, &work.panels[number], number);
    bool measures = plan->job->steps != AFTER_MEASURING;
    if (measures)
        parallel_for(tasks, plan->threads, measure_part, &work);
    for (int64_t number = 0; number < plan->panels; number++) {
        panel_stats *stats = work.stats + number * plan->parts;
        for (int64_t gap = 1; measures && gap < plan->parts; gap *= 2)
            for (int64_t part = 0; part + gap < plan->parts; part += 2 * gap)
                merge_panel_stats(&stats[part], &stats[part + gap], work.panels[number].count);
        plan->totals[number] = (chunk_totals){.first_bad = NO_POSITION};
        finish_panel(plan, &work.panels[number], stats, &plan->totals[number]);
    }
    if (plan->emitted.present)
        parallel_for(tasks, plan->threads, emit_part, &work);
    return true;
}

static bool run(context *place, softmax_plan *plan) {
    if (plan->parts > 1)
        return run_shared_panels(place, plan);
    parallel_for(plan->chunks, plan->threads, run_panels, plan);
    return true;
}

const softmax_kernels KERNEL_TABLE(softmax) = {run};
