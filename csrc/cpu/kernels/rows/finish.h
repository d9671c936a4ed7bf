// Finishes a panel's statistics into its losses, and the factors that emitting takes.
#pragma once

#include "cpu/kernels/rows/strips.h"

// `target` has what all rows share. One that assumes finite losses has no sample weights.
INLINE row_result finish_vector(row_op op, row_target target, smoothing smooth, const panel *rows,
                                int64_t row) {
    lane given = load(rows->upstream + row);
    lane weight = load(rows->sample_weight + row);
    target.counts = both(target.counts, differs(load(rows->labels.code + row), K(IGNORED_LABEL)));
    if (!target.assumes_finite) {
        target.counts = both(target.counts, differs(weight, K(0)));
        target.upstream *= weight;
    }
    target.upstream *= given;
    target.second_upstream = load(rows->second_upstream + row);
    target.has_gradient = has_gradient_of(op, target, given);
    target.label_e = load(rows->label_e + row);
    set_label_weight(&target, load(rows->labels.weight + row), smooth);
    row_result result = finish_row(op, load_stats(&rows->stats, row), target);
    if (!target.assumes_finite && !row_op_has(op, CHECKS))
        result.loss = times_sample_weight(result.loss, weight, result.counts);
    return result;
}

// Returns whether all are finite.
INLINE bool find_losses(row_op op, row_target target, smoothing smooth, panel *rows, int vectors) {
    lane zeros = K(0);
    for (int64_t row = 0, end = rows->padded_count; row < end; row += vectors * LANES) {
        row_result found[STRIP_VECTORS];
        FOR_VECTORS(vectors) found[v] = finish_vector(op, target, smooth, rows, row + v * LANES);
        FOR_VECTORS(vectors) store(rows->loss + row + v * LANES, found[v].loss);
        for (int v = 0; v < vectors && row_op_has(op, HAS_TWO_OUTPUTS); v++)
            store(rows->second_output + row + v * LANES, found[v].second_output);
    }
    FOR_EACH_ROW_VECTOR(rows)
    zeros = from_bits(as_bits(zeros) | as_bits(load(rows->loss + row) * K(0)));
    return !any_lane(is_nan(zeros));
}

static void find_label_exponentials(const row_job *job, panel *rows) {
    const row_options options = OPTIONS_OF_JOB;
    bool is_tempered = row_op_has(job->op, TEMPERED);
    for (int64_t row = 0, end = rows->padded_count; row < end; row += STRIP_ROWS) {
        lane gaps[STRIP_VECTORS];
        FOR_VECTORS(STRIP_VECTORS)
        gaps[v] = gap_of(load(rows->stats.terms.picked + row + v * LANES),
                         load(rows->stats.max[STUDENT] + row + v * LANES), is_tempered, &options);
        FOR_VECTORS(STRIP_VECTORS) store(rows->label_e + row + v * LANES, exp_of_rounded(gaps[v]));
    }
}

INLINE void find_factors(pass_kind kind, row_target target, smoothing smooth, panel *rows) {
    target.has_loss = false;
    target.emits = true;
    FOR_EACH_ROW_VECTOR(rows) {
        row_result result = finish_vector(kind.op, target, smooth, rows, row);
        store(rows->has_gradient + row, where(result.has_gradient, K(1), K(0)));
        store(rows->at_label + row, result.at_label);
        store(rows->scale + row, result.factors.scale);
        if (kind.dense || !row_op_has(kind.op, SUMS_TARGET))
            store(rows->target_scale + row, result.factors.target_scale);
        store(rows->shift + row, result.factors.shift);
    }
}

// Each part has a loop of its own, whose chains are short enough for a core to overlap.
INLINE void finish_rows(pass_kind kind, const row_job *job, panel *rows) {
    const row_options options = OPTIONS_OF_JOB;
    smoothing smooth = smoothing_of(job);
    row_target target = {.upstream = K(job->mean ? job->mean->inverse : 1),
                         .counts = differs(K(job->mean && job->mean->count == 0 ? 0 : 1),
                                           K(0)), // a mean over nothing ignores all
                         .dense = kind.dense,
                         .has_loss = true,
                         .options = &options};
    bool has_loss = job->losses || job->sum || job->checked;
    target.assumes_finite = true;
    if (row_op_has(kind.op, IS_COMMON) && !kind.dense && has_loss && !job->sample_weights &&
        find_losses(kind.op, target, smooth, rows, STRIP_VECTORS)) {
        // An ignored row's loss says nothing of it, and it may still have a softmax.
        target.assumes_finite = row_op_has(kind.op, EMITS_GRADIENT);
        if (job->emitted)
            find_factors(kind, target, smooth, rows);
        return;
    }
    target.assumes_finite = false;
    if (has_loss)
        find_losses(kind.op, target, smooth, rows, 1);
    if (job->emitted)
        find_factors(kind, target, smooth, rows);
}

// A check's losses are 0 or 1, and what the rows count as.
static void count_rows_checked(const row_job *job, panel *rows, chunk_totals *totals) {
    for (int64_t row = 0; row < rows->count; row++) {
        if (isnan(rows->loss[row])) {
            totals->first_bad = smaller(totals->first_bad, rows->first + row);
            rows->loss[row] = COUNT_OF_BAD_ROW;
        }
        if (job->sample_weights && rows->loss[row] != 0)
            rows->loss[row] *= rows->sample_weight[row];
    }
}

static void write_losses(const row_plan *plan, panel *rows, chunk_totals *totals) {
    const row_job *job = plan->job;
    if (job->checked)
        count_rows_checked(job, rows, totals);
    if (job->losses)
        write_reals(plan->kernels, &plan->losses, rows->first, rows->count, (char *)rows->loss);
    if (job->second_outputs)
        write_reals(plan->kernels, &plan->second_outputs, rows->first, rows->count,
                    (char *)rows->second_output);
    if (job->sum || job->checked)
        plan->kernels->tiles->accumulate(job->sum ? &totals->sum : &totals->count, rows->loss,
                                         rows->count);
}
