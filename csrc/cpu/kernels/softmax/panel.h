// A panel's values for each row: its labels on the way in, and its losses on the way out.
#pragma once

#include "cpu/kernels/softmax/outbox.h"
#include "cpu/softmax_plan.h"
#include "cpu/strided.h"
#include "math/softmax.h"

enum { PANEL_ROWS = PANEL_BYTES / sizeof(real) };

typedef real per_row[PANEL_ROWS] __attribute__((aligned(64)));

typedef struct {
    per_row max, rest, mass, cost;
} panel_stats;

typedef struct {
    per_row picked, weight, upstream, kept; // as in row_label
    per_row loss, max, scale, at_label;     // as in row_result
    int64_t label[PANEL_ROWS];
    int64_t first, count;
    outbox mail[STREAMED_PANEL_ROWS]; // the rows of the panel before, if the plan streams
} panel;

INLINE row_stats load_stats(const panel_stats *stats, int64_t row) {
    return (row_stats){load(stats->max + row), load(stats->rest + row), load(stats->mass + row),
                       load(stats->cost + row)};
}

INLINE void store_stats(panel_stats *stats, int64_t row, row_stats vector) {
    store(stats->max + row, vector.max);
    store(stats->rest + row, vector.rest);
    store(stats->mass + row, vector.mass);
    store(stats->cost + row, vector.cost);
}

static void merge_panel_stats(panel_stats *into, const panel_stats *other, int64_t count) {
    for (int64_t row = 0; row < count; row += LANES)
        store_stats(into, row, merge_stats(load_stats(into, row), load_stats(other, row)));
}

INLINE smoothing smoothing_of(const softmax_plan *plan) {
    double amount = plan->job->smoothing;
    return (smoothing){K(1 - amount), amount == 0 ? K(0) : K(amount / (double)plan->rules.classes)};
}

static void read_labels(const softmax_plan *plan, panel *rows) {
    dtype type = plan->labels.type;
    label_rules rules = plan->rules;
    int64_t count = rows->count;
    _Alignas(64) char staged[PANEL_ROWS * sizeof(int64_t)];
    const char *raw = dense_stretch(&plan->labels, rows->first, count);
    if (!raw || (uintptr_t)raw % sizeof(int64_t)) {
        gather_bytes(staged, &plan->labels, rows->first, count);
        raw = staged;
    }
    // Every chunk of rows ends in a wait for its labels otherwise.
    for (int64_t line = 0; line < count * dtype_size(type); line += 64)
        __builtin_prefetch(raw + count * dtype_size(type) + line);
    switch (type) {
#define READ_LABELS(id, c_type, name)                                                    \
    case id:                                                                             \
        for (int64_t row = 0; row < count; row++)                                        \
            rows->label[row] = class_of(raw + row * (int64_t)sizeof(c_type), id, rules); \
        break;
        ALL_DTYPES(READ_LABELS)
    default: break;
    }
}

static void open_panel(const softmax_plan *plan, panel *rows, int64_t number) {
    const softmax_job *job = plan->job;
    rows->first = number * plan->panel_rows;
    rows->count = smaller(plan->panel_rows, plan->rows - rows->first);
    int64_t padded = round_up(rows->count, LANES);
    for (int64_t row = job->labels ? rows->count : 0; row < padded; row++)
        rows->label[row] = NO_LABEL;
    if (job->labels)
        read_labels(plan, rows);

    if (is_check(job) && !plan->weights)
        return;

    // A mean over nothing ignores every row.
    real counts = job->mean && !is_check(job) && job->counted->count == 0 ? 0 : 1;
    for (int64_t row = 0; row < padded; row++) {
        int64_t label = rows->label[row];
        rows->kept[row] = label == IGNORED_LABEL ? 0 : counts;
        rows->weight[row] = label >= 0 ? 1 : label == BAD_LABEL ? NAN : 0;
    }
    const real *weights = plan->weights;
    for (int64_t row = 0; weights && row < rows->count; row++)
        if (rows->label[row] >= 0) // NOLINT(*UndefinedBinary*): count <= padded
            rows->weight[row] = weights[rows->label[row]];
    if (is_check(job))
        return;

    for (int64_t row = 0; row < padded; row += LANES) {
        store(rows->picked + row, K(1));
        store(rows->upstream + row, K(job->upstream.constant));
    }
    if (job->upstream.array)
        read_reals(plan->kernels, (char *)rows->upstream, &plan->upstream, rows->first,
                   rows->count);
}

// Writes what was measured to the job's `stats`, or reads it from there.
static void exchange_stats(const softmax_plan *plan, panel *rows, panel_stats *stats) {
    const softmax_job *job = plan->job;
    bool writes = job->steps == ONLY_MEASURE;
    real *const fields[] = {stats->max, stats->rest, stats->mass, stats->cost,
                            is_check(job) ? stats->mass : rows->picked};
    for (int64_t row = 0; !writes && row < rows->count; row += LANES)
        store_stats(stats, row, no_stats());
    view field;
    view_assign(&field, &plan->stats);
    int last = writes && !is_check(job) ? STAT_COST : STAT_PICKED;
    for (int i = is_check(job) ? STAT_PICKED : STAT_MAX; i <= last; i++) {
        field.data = plan->stats.data + i * job->stats->strides[job->axis];
        if (writes)
            write_reals(plan->kernels, &field, rows->first, rows->count, (char *)fields[i]);
        else
            read_reals(plan->kernels, (char *)fields[i], &field, rows->first, rows->count);
    }
}

// A bad label counts as 1, so that an unvalidated one spoils no row but its own.
static void count_panel(const softmax_plan *plan, panel *rows, const panel_stats *stats,
                        chunk_totals *totals) {
    for (int64_t row = 0; plan->job->input == CHECK_ROWS && row < rows->count; row += LANES) {
        lane good = where(is_distribution(load(stats->mass + row)), K(1), K(0));
        for (int i = 0; i < LANES; i++)
            rows->label[row + i] = good[i] != 0 ? NO_LABEL : BAD_LABEL;
    }
    int64_t ignored = 0;
    int64_t bad = 0;
    for (int64_t row = 0; row < rows->count; row++) {
        ignored += rows->label[row] == IGNORED_LABEL;
        bad += rows->label[row] == BAD_LABEL;
    }
    for (int64_t row = 0; bad && row < rows->count; row++) {
        if (rows->label[row] == BAD_LABEL) {
            totals->first_bad = smaller(totals->first_bad, rows->first + row);
            rows->weight[row] = 1;
        }
    }
    if (plan->weights)
        plan->kernels->tiles->accumulate(&totals->count, rows->weight, rows->count);
    else
        total_add(&totals->count, (double)(rows->count - ignored));
}

static void finish_panel(const softmax_plan *plan, panel *rows, panel_stats *stats,
                         chunk_totals *totals) {
    const softmax_job *job = plan->job;
    if (job->steps != ALL_STEPS)
        exchange_stats(plan, rows, stats);
    if (job->steps == ONLY_MEASURE)
        return;
    if (is_check(job)) {
        count_panel(plan, rows, stats, totals);
        return;
    }
    smoothing smooth = smoothing_of(plan);
    lane inverse_count = K(plan->inverse_count);
    row_input input = job->input;
    row_output output = job->output;
    for (int64_t row = 0; row < rows->count; row += LANES) {
        row_label label = {load(rows->picked + row), load(rows->weight + row),
                           load(rows->upstream + row) * inverse_count,
                           greater(load(rows->kept + row), K(0))};
        row_result result = finish_row(input, output, load_stats(stats, row), label, smooth);
        store(rows->loss + row, result.loss);
        store(rows->max + row, result.max);
        store(rows->scale + row, result.scale);
        store(rows->upstream + row, result.upstream);
        store(rows->at_label + row, result.at_label);
    }
    if (job->losses)
        write_reals(plan->kernels, &plan->losses, rows->first, rows->count, (char *)rows->loss);
    if (job->sum)
        plan->kernels->tiles->accumulate(&totals->sum, rows->loss, rows->count);
}

// For a strip: one row in every lane if `along`, else a vector of rows.
INLINE row_result result_at(const panel *rows, int64_t row, bool along) {
#define AT(field) (along ? splat(rows->field[row]) : load(rows->field + row))
    return (row_result){.max = AT(max),
                        .scale = AT(scale),
                        .upstream = AT(upstream),
                        .kept = greater(AT(kept), K(0))};
#undef AT
}
