// A panel's values for each row: its labels, its statistics and its results.
#pragma once

#include "cpu/kernels/label_batch.h"
#include "cpu/row_plan.h"
#include "cpu/strided.h"
#include "math/rows.h"

_Static_assert(sizeof(per_row) == PANEL_BYTES, "a panel has one batch of labels");

typedef struct {
    per_row field[STAT_COUNT];
} panel_stats;

// Rows of reals, in an array or a tile.
typedef struct {
    real *first;
    int64_t step;
} row_block;

typedef struct panel {
    per_row upstream, counts, has_gradient, sample_weight;    // for row_target
    per_row loss, max, scale, at_label, exp_sum, teacher_max; // as in row_result
    label_batch labels;
    int32_t label_offsets[BATCH_LABELS]; // in a tile of columns, or in a block
    int64_t first, count;
    // A thread's panels overlap: measuring one also emits the one before, and looks into the next.
    row_block pending;           // where its rows are still to be written, if anywhere
    const struct panel *earlier; // the panel before, if that is pending
    bool has_later;
    bool knows_max; // of the row that is measured next
    real first_max;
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
        // NOLINTNEXTLINE(*UninitializedRead): measuring has set each row
        memcpy(writes ? field : stats->field[i], writes ? stats->field[i] : field,
               (size_t)rows->count * sizeof(real));
    }
}

// A softmax without a loss has no use for the digits that leaving the maximum out of a sum saves.
INLINE bool is_softmax_alone(const row_job *job) {
    return job->op == ROW_SOFTMAX && !job->losses && !job->sum && !job->checked &&
           !job->measured.data;
}

INLINE smoothing smoothing_of(const row_job *job) {
    double amount = job->smoothing;
    return (smoothing){K(1 - amount), amount == 0 ? K(0) : K(amount / (double)job->rules.classes)};
}

// A panel keeps a mask as 1 or 0 for each row.
INLINE mask load_mask(const real *from) { return greater(load(from), K(0)); }
INLINE void store_mask(real *to, mask holds) { store(to, where(holds, K(1), K(0))); }

// Whole vectors, with zeros past the last row.
static void read_per_row(const row_plan *plan, const panel *rows, per_row to, const view *array) {
    store(to + (rows->count - 1) / LANES * LANES, K(0));
    read_reals(plan->kernels, (char *)to, array, rows->first, rows->count);
}

// Finds which rows count, and multiplies their upstream gradients by their sample weights.
INLINE void weigh_rows(row_job job, panel *rows) {
    // A mean over nothing ignores all.
    mask may_count = differs(K(job.mean && job.mean->count == 0 ? 0 : 1), K(0));
    for (int64_t row = 0, count = rows->count; row < count; row += LANES) {
        mask counts = both(may_count, differs(load(rows->labels.code + row), K(IGNORED_LABEL)));
        lane given = job.upstream.array ? load(rows->upstream + row) : K(job.upstream.constant);
        lane upstream = given;
        if (job.sample_weights) {
            counts = both(counts, differs(load(rows->sample_weight + row), K(0)));
            upstream *= load(rows->sample_weight + row);
        }
        store(rows->upstream + row, upstream);
        store_mask(rows->counts + row, counts);
        store_mask(rows->has_gradient + row, has_gradient_of(job.op, counts, given));
    }
}

static void open_panel(const row_plan *plan, panel *rows, int64_t number) {
    const row_job *job = plan->job;
    rows->first = number * plan->panel_rows;
    rows->count = smaller(plan->panel_rows, plan->rows - rows->first);
    rows->pending = (row_block){NULL};
    rows->earlier = NULL;
    rows->has_later = rows->knows_max = false;
    rows->first_max = 0;
    read_labels(&rows->labels, job->labels ? &plan->labels : NULL, rows->first, rows->count,
                job->rules, job->labels ? plan->weights : NULL);
    if (job->upstream.array)
        read_per_row(plan, rows, rows->upstream, &plan->upstream);
    if (job->sample_weights)
        read_per_row(plan, rows, rows->sample_weight, &plan->sample_weights);
    weigh_rows(*job, rows);
}

// Where each whole row's label is, in reals. A row without a label gives its first class.
INLINE void locate_labels(int32_t offsets[], const real codes[], int64_t count, int row_step,
                          int class_step) {
    for (int row = 0; row < (int)round_up(count, LANES); row++) {
        int32_t label = (int32_t)codes[row];
        offsets[row] = (label < 0 ? 0 : label) * class_step + row * row_step;
    }
}

// For a strip: one row in every lane if `along`, else a vector of rows.
INLINE row_result result_at(const panel *rows, int64_t row, bool along) {
#define AT(field) (along ? splat(rows->field[row]) : load(rows->field + row))
    return (row_result){.max = AT(max),
                        .scale = AT(scale),
                        .upstream = AT(upstream),
                        .has_gradient = greater(AT(has_gradient), K(0)),
                        .exp_sum = AT(exp_sum),
                        .teacher_max = AT(teacher_max)};
#undef AT
}
