// Carries out a row plan: each thread takes whole panels or, if there are few, parts of them.
#include "cpu/cpu.h"
#include "cpu/kernels/rows/across.h"
#include "cpu/kernels/rows/along.h"
#include "cpu/kernels/rows/short_rows.h"
#include "cpu/thread_pool.h"

// The statistics of a range of the `given` parts or, without those, of segments that it measures.
// They are merged pairwise: one after another, each new maximum would round the sum again.
// NOLINTNEXTLINE(misc-no-recursion)
static void collect(const row_plan *plan, panel *rows, int thread, const row_parts *given,
                    int64_t first, int64_t end, panel_stats *stats) {
    const row_job *job = plan->job;
    if (end - first > 1) {
        panel_stats later;
        int64_t middle = first + (end - first) / 2;
        collect(plan, rows, thread, given, first, middle, stats);
        collect(plan, rows, thread, given, middle, end, &later);
        const row_options options = OPTIONS_OF_JOB;
        for (int64_t row = 0; row < rows->count; row += LANES)
            store_stats(stats, row,
                        merge_parts_of_row(job->op, load_stats(stats, row), load_stats(&later, row),
                                           &options));
    } else if (given->data) {
        clear_stats(stats, rows);
        if (first < end)
            copy_part(plan, rows, stats, *given, first, false);
    } else {
        segment piece = segment_of(plan, rows, thread, first);
        if (row_op_has(job->op, READS_ONLY_LABEL))
            pick_labels(&piece, stats);
        else
            (plan->along ? measure_along : measure_across)(&piece, stats);
    }
}

static void collect_and_finish(const row_plan *plan, panel *rows, int thread,
                               const row_parts *given, chunk_totals *totals) {
    panel_stats stats;
    collect(plan, rows, thread, given, 0, given->data ? given->count : plan->segments, &stats);
    finish_panel(plan, rows, &stats, plan->emitted.present, totals);
}

// Last to first, as the last to be measured is the likeliest to be in the cache.
static void emit(const row_plan *plan, panel *rows, int thread, int64_t first, int64_t end,
                 real own_max) {
    for (int64_t number = end - 1; plan->emitted.present && number >= first; number--) {
        segment piece = segment_of(plan, rows, thread, number);
        piece.own_max = own_max;
        (plan->along ? emit_along : emit_across)(&piece);
    }
}

static void run_panels(void *shared_plan, int64_t chunk, int thread, chunk_totals *totals) {
    const row_plan *plan = shared_plan;
    panel panels[2];
    panel *before = NULL;
    int64_t end = smaller((chunk + 1) * plan->chunk_panels, plan->panels);
    for (int64_t number = chunk * plan->chunk_panels; number < end; number++) {
        panel *rows = &panels[number % 2];
        open_panel(plan, rows, number);
        rows->has_later = number + 1 < end && plan->segments == 1;
        if (before) {
            rows->earlier = before->pending.first ? before : NULL;
            rows->knows_max = before->knows_max;
            rows->first_max = before->first_max;
        }
        collect_and_finish(plan, rows, thread, &plan->job->given, totals);
        emit(plan, rows, thread, 0, plan->segments, 0);
        before = rows;
    }
    if (before && before->pending.first) {
        segment piece = segment_of(plan, before, thread, 0);
        flush_rows(&piece, before, 0);
    }
    if (plan->is_large)
        finish_streaming();
}

// Rows that are split among threads. A task is one part of one panel.

typedef struct {
    const row_plan *plan;
    panel *panels;
    row_parts parts;
} split_rows;

static int64_t first_segment(const row_plan *plan, int64_t part) {
    return plan->segments * part / plan->parts;
}

static void measure_part(void *shared, int64_t task, int thread) {
    const split_rows *split = shared;
    const row_plan *plan = split->plan;
    panel *rows = &split->panels[task / plan->parts];
    int64_t part = task % plan->parts;
    panel_stats stats;
    collect(plan, rows, thread, &plan->job->given, first_segment(plan, part),
            first_segment(plan, part + 1), &stats);
    copy_part(plan, rows, &stats, split->parts, part, true);
}

static void emit_part(void *shared, int64_t task, int thread) {
    const split_rows *split = shared;
    const row_plan *plan = split->plan;
    panel *rows = &split->panels[task / plan->parts];
    int64_t part = task % plan->parts;
    real own_max = 0;
    if (saves_exponentials(plan))
        own_max =
            ((real *)field_of(split->parts, part, STAT_max, plan->rows, REAL_DTYPE))[rows->first];
    emit(plan, rows, thread, first_segment(plan, part), first_segment(plan, part + 1), own_max);
    if (plan->is_large)
        finish_streaming();
}

static bool run_split_rows(context *ctx, const row_plan *plan, chunk_totals *all) {
    int64_t tasks = plan->panels * plan->parts;
    int64_t part_bytes = STAT_COUNT * plan->rows * (int64_t)sizeof(real);
    split_rows split = {plan, cpu_scratch(ctx, plan->panels * (int64_t)sizeof(panel)),
                        plan->job->given};
    if (!split.parts.data)
        split.parts = (row_parts){cpu_scratch(ctx, plan->parts * part_bytes), plan->parts,
                                  part_bytes, STAT_COUNT};
    if (!split.panels || !split.parts.data)
        return false;
    for (int64_t number = 0; number < plan->panels; number++)
        open_panel(plan, &split.panels[number], number);
    if (!plan->job->given.data)
        parallel_for(tasks, plan->threads, measure_part, &split);
    for (int64_t number = 0; number < plan->panels; number++)
        collect_and_finish(plan, &split.panels[number], 0, &split.parts, all);
    if (plan->emitted.present)
        parallel_for(tasks, plan->threads, emit_part, &split);
    return true;
}

static bool run(context *ctx, row_plan *plan, chunk_totals *all) {
    return plan->parts > 1
               ? run_split_rows(ctx, plan, all)
               : parallel_totals(ctx, plan->chunks, plan->threads,
                                 plan->block_rows ? run_short_panels : run_panels, plan, all);
}

const row_kernels KERNEL_TABLE(rows) = {run, LANES, MOST_SHORT_CLASSES};
