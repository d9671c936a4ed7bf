// A panel's values for each row: its labels on the way in, and its losses on the way out.
#pragma once

#include "cpu/kernels/rows/pending_store.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "math/rows.h"

enum { PANEL_ROWS = PANEL_BYTES / sizeof(real) };
_Static_assert((int)PANEL_ROWS <= (int)LABELS_AT_ONCE, "a panel's labels are read in one call");

typedef real per_row[PANEL_ROWS] __attribute__((aligned(64)));

typedef struct {
    per_row field[STAT_COUNT];
} panel_stats;

typedef struct {
    per_row weight, upstream, counts;   // for row_target
    per_row loss, max, scale, at_label; // as in row_result
    int64_t label[PANEL_ROWS];
    int64_t first, count;
    pending_store pending[STREAMED_PANEL_ROWS]; // the panel before, if the plan streams
} panel;

INLINE row_stats load_stats(const panel_stats *stats, int64_t row) {
#define LOAD_STAT(name) load(stats->field[STAT_##name] + row),
    return (row_stats){ROW_STATS(LOAD_STAT)};
}

INLINE void store_stats(panel_stats *stats, int64_t row, row_stats vector) {
#define STORE_STAT(name) store(stats->field[STAT_##name] + row, vector.name);
    ROW_STATS(STORE_STAT)
}

INLINE void clear_stats(panel_stats *stats, const panel *rows) {
    for (int64_t row = 0; row < rows->count; row += LANES)
        store_stats(stats, row, no_stats());
}

// Copies a panel's statistics to a part or, without `writes`, from it.
static void copy_part(const row_plan *plan, const panel *rows, panel_stats *stats, row_parts parts,
                      int64_t part, bool writes) {
    for (int i = 0; i < parts.fields; i++) {
        real *field = (real *)field_of(parts, part, i, plan->rows, REAL_DTYPE) + rows->first;
        memcpy(writes ? field : stats->field[i], writes ? stats->field[i] : field,
               (size_t)rows->count * sizeof(real));
    }
}

INLINE smoothing smoothing_of(const row_job *job) {
    double amount = job->smoothing;
    return (smoothing){K(1 - amount), amount == 0 ? K(0) : K(amount / (double)job->rules.classes)};
}

static void open_panel(const row_plan *plan, panel *rows, int64_t number) {
    const row_job *job = plan->job;
    rows->first = number * plan->panel_rows;
    rows->count = smaller(plan->panel_rows, plan->rows - rows->first);
    int64_t padded = round_up(rows->count, LANES);
    for (int64_t row = job->labels ? rows->count : 0; row < padded; row++)
        rows->label[row] = NO_LABEL;
    if (job->labels)
        plan->kernels->labels->read(rows->label, &plan->labels, rows->first, rows->count,
                                    job->rules);

    real counts = job->mean && job->mean->count == 0 ? 0 : 1; // a mean over nothing ignores all
    for (int64_t row = 0; row < padded; row++) {
        rows->counts[row] = rows->label[row] == IGNORED_LABEL ? 0 : counts;
        rows->weight[row] = unit_weight(rows->label[row]);
    }
    const real *weights = plan->weights;
    for (int64_t row = 0; weights && row < rows->count; row++)
        if (rows->label[row] >= 0) // NOLINT(*UndefinedBinary*): count <= padded
            rows->weight[row] = weights[rows->label[row]];
    for (int64_t row = 0; row < padded; row += LANES)
        store(rows->upstream + row, K(job->upstream.constant));
    if (job->upstream.array)
        read_reals(plan->kernels, (char *)rows->upstream, &plan->upstream, rows->first,
                   rows->count);
}

static void finish_panel(const row_plan *plan, panel *rows, panel_stats *stats,
                         chunk_totals *totals) {
    const row_job *job = plan->job;
    if (job->measured.data) {
        copy_part(plan, rows, stats, job->measured, 0, true);
        return;
    }
    smoothing smooth = smoothing_of(job);
    lane scale = K(job->mean ? job->mean->inverse : 1);
    row_op op = job->op; // copies, which no store below can be thought to change
    bool emits = job->emitted != NULL;
    for (int64_t row = 0; row < rows->count; row += LANES) {
        row_target target =
            target_of_row(load(rows->weight + row), smooth, load(rows->upstream + row) * scale,
                          greater(load(rows->counts + row), K(0)), emits);
        row_result result = finish_row(op, load_stats(stats, row), target);
        store(rows->loss + row, result.loss);
        store(rows->max + row, result.max);
        store(rows->scale + row, result.scale);
        store(rows->upstream + row, result.upstream);
        store(rows->at_label + row, result.at_label);
    }
    for (int64_t row = 0; job->checked && row < rows->count; row++)
        if (isnan(rows->loss[row]))
            totals->first_bad = smaller(totals->first_bad, rows->first + row);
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
                        .counts = greater(AT(counts), K(0))};
#undef AT
}
