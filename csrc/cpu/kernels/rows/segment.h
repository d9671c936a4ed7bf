// Takes one segment of one panel through each pass: loads what that reads, and stores what it
// gives.
#pragma once

#include "cpu/kernels/rows/few_classes.h"
#include "cpu/kernels/rows/op_table.h"
#include "cpu/kernels/rows/prepare.h"

INLINE strip_array strips_of_operand(const segment *piece, int which, int loads) {
    strip_array own = piece->rows->own[which];
    if (own.first || !piece->plan->operands[which].present)
        return (strip_array){own.first ? own.first + piece->first : NULL, own.step};
    if (loads & 1 << which)
        load_operand(piece, which, strips_of_tile(piece, which));
    return strips_of_tile(piece, which);
}

// An ignored row has no loss or gradient, but may still have a softmax.
INLINE bool skips_ignored_rows(const row_job *job) {
    return (job->labels || job->sample_weights) &&
           (row_op_has(job->op, EMITS_GRADIENT) || !(job->emitted || job->measured.data));
}

// `loads` has a bit for each operand that is not in its tile yet.
static void open_segment(strips *all, const segment *piece, int loads) {
    const row_plan *plan = piece->plan;
    const row_job *job = plan->job;
    all->job = job;
    all->rows = piece->rows;
    all->skips_ignored = plan->is_inner && skips_ignored_rows(job);
    all->count = plan->is_inner ? piece->rows->count : piece->rows->padded_count / STRIP_ROWS;
    all->length = piece->classes * rows_in_strip(plan);
    all->x = strips_of_operand(piece, X, loads);
    all->t = strips_of_operand(piece, TARGET, loads);
    all->out = strips_of_operand(piece, EMITTED, 0);
    bool saves_in_tile = !plan->is_inner || plan->reads[LATE_PASS] ||
                         (plan->overlaps && plan->is_resident && job->emitted);
    all->e[STUDENT] = saves_in_tile ? strips_of_tile(piece, EMITTED) : all->out;
    all->e[TEACHER] = strips_of_tile(piece, EXTRA_TILE);
    all->slopes = (strip_array){NULL};
    if (job->softcap != 0) {
        all->slopes = strips_of_tile(piece, EXTRA_TILE);
        if (loads & 1 << X)
            cap_logits(all, strips_of_tile(piece, X));
        all->x = strips_of_tile(piece, X);
    }
    // Any other target is used as it is, since even multiplying by 1 would flush it.
    const real *weights = plan->weights;
    if (has_dense_target(job) && (weights || (job->target && job->smoothing != 0))) {
        if (loads & 1 << TARGET)
            weigh_targets(all, strips_of_tile(piece, TARGET),
                          weights ? weights + job->first_class + piece->first : NULL,
                          plan->is_inner);
        all->t = strips_of_tile(piece, TARGET);
    }
}

INLINE int left_by(const row_plan *plan, row_pass pass) {
    return plan->is_resident ? plan->reads[pass] : 0;
}

// Exponentials are saved in a tile, or where the result goes. If they could not all stay there,
// each segment is measured again just before it is emitted.
INLINE bool keeps_exponentials(const segment *piece) {
    const row_job *job = piece->plan->job;
    bool has_room = piece->rows->own[EMITTED].first && softmaxes_of(job->op) < 2;
    return !job->given.data && (piece->plan->is_resident || has_room);
}

static void find_maxima_in(const segment *piece, per_row max[]) {
    strips all;
    open_segment(&all, piece, piece->plan->reads[MAXIMA_PASS]);
    for (int side = 0; side < softmaxes_of(all.job->op); side++) {
        if (piece->plan->is_inner)
            raise_to_strips(max[side], all, side == STUDENT ? all.x : all.t, true);
        else
            raise_to_strips(max[side], all, side == STUDENT ? all.x : all.t, false);
    }
}

// Measuring is bound by arithmetic, so it fetches the result's memory, and the inputs that are read
// next: those of the next panel or, without a pass for the maxima, of the next segment.
static void run_measure_pass(const segment *piece, strips *all, panel_terms *found) {
    const row_plan *plan = piece->plan;
    panel *rows = piece->rows;
    bool by_panel = plan->reads[MAXIMA_PASS] || plan->segments == 1;
    for (int which = 0; which < EMITTED; which++)
        all->ahead[which] =
            memory_of(piece, which, by_panel ? rows->count : 0, by_panel ? 0 : piece->classes);
    neighbours others = {.streams = plan->streams, rows->later, rows->later_max};
    if (others.later.first)
        others.later.first += piece->first;
    segment emitted = *piece;
    strips earlier;
    const bool emits_earlier = rows->earlier != NULL;
    if (emits_earlier) {
        emitted.rows = rows->earlier;
        open_segment(&earlier, &emitted, 0);
        others.earlier = &earlier;
    }
    all->ahead[EMITTED] =
        emits_earlier && plan->streams ? no_prefetching(piece) : memory_of(&emitted, EMITTED, 0, 0);
    passes_of(plan)->measure(all, &others, found);
    if (emits_earlier)
        put_at_labels(&emitted, &earlier);
}

static void measure_segment(const segment *piece, panel_terms *found) {
    const row_plan *plan = piece->plan;
    const row_job *job = plan->job;
    if (plan->has_few_classes) {
        measure_few_classes(piece);
        return;
    }
    strips all;
    open_segment(&all, piece, plan->reads[MEASURE_PASS] & ~left_by(plan, MAXIMA_PASS));
    if (job->labels)
        pick_from_strips(piece, all.x, found->picked);
    if (plan->is_inner && !keeps_exponentials(piece))
        all.e[STUDENT].first = NULL;
    if (softmaxes_of(job->op) > 0 || sums_over_classes(job))
        run_measure_pass(piece, &all, found);
}

static void run_late_pass(const segment *piece, strips *all, panel_terms *found) {
    for (int which = 0; which < CLASS_OPERANDS; which++)
        all->ahead[which] = no_prefetching(piece);
    passes_of(piece->plan)->measure_late(all, found);
}

// For a pass after measuring, with what the earlier ones save for it.
static void reopen_segment(strips *all, const segment *piece, row_pass pass) {
    const row_plan *plan = piece->plan;
    bool measures = row_op_has(plan->job->op, EMITS_FROM_E) && !keeps_exponentials(piece);
    int reads = measures ? 1 << X | 1 << TARGET : plan->reads[pass];
    open_segment(all, piece, reads & ~left_by(plan, MEASURE_PASS));
    panel_terms unused;
    if (measures)
        run_measure_pass(piece, all, &unused);
    if (measures && pass == EMIT_PASS && plan->reads[LATE_PASS])
        run_late_pass(piece, all, &unused);
}

static void measure_segment_late(const segment *piece, panel_terms *found) {
    strips all;
    reopen_segment(&all, piece, LATE_PASS);
    run_late_pass(piece, &all, found);
}

static void emit_segment(const segment *piece) {
    const row_plan *plan = piece->plan;
    strips all;
    reopen_segment(&all, piece, EMIT_PASS);
    if (plan->is_inner) {
        passes_of(plan)->emit(&all);
        put_at_labels(piece, &all);
        if (!piece->rows->own[EMITTED].first)
            move_rows(piece, EMITTED, all.out.first, false);
        return;
    }
    outer_array to = locate_outer(piece, EMITTED, false);
    per_row labels;
    all.labels = labels_within(piece, labels);
    all.out = to.strips;
    all.pitch = to.pitch;
    passes_of(plan)->emit(&all);
    if (to.is_staged)
        move_staged(piece, EMITTED, false);
}
