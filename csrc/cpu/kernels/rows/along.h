// The schedule in which lanes run along a row. An array of reals is used where it lies, and any
// other goes through a tile.
#pragma once

#include "cpu/kernels/rows/segment.h"

// NaN is passed over here; it reaches the row through the sum.
INLINE lane row_max(const strip *s) {
    lane max[4] = {K(-INFINITY), K(-INFINITY), K(-INFINITY), K(-INFINITY)};
    int64_t vectors = whole_vectors(s, true);
    int64_t v = 0;
    for (; v + 4 <= vectors; v += 4) {
        UNROLL
        for (int i = 0; i < 4; i++)
            max[i] = at_least(max[i], logits_at(s, true, v + i, LANES));
    }
    for (; v < vectors; v++)
        max[0] = at_least(max[0], logits_at(s, true, v, LANES));
    if (tail_lanes(s, true))
        max[1] = at_least(max[1], logits_at(s, true, v, tail_lanes(s, true)));
    return splat(max_lanes(at_least(at_least(max[0], max[1]), at_least(max[2], max[3]))));
}

// The sum of a step's exponentials. Few steps hold the maximum, and the others need no care for it.
INLINE lane step_exponentials(const real *x, lane max, bool leaves_out_max, lane e[],
                              lane *largest) {
    lane top = load(x);
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = load(x + i * LANES);
        top = i ? at_least(top, e[i]) : top;
    }
    lane sum = K(0);
    if (leaves_out_max && UNLIKELY(any_lane(equal(top, max)))) {
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++) {
            e[i] = exp_of_rounded(below_max(e[i], max));
            sum += all_but_largest(e[i], largest);
        }
        return sum;
    }
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = exp_of_rounded(e[i] - max);
        sum = i ? sum + e[i] : e[i];
    }
    return sum;
}

// Memory is idle behind the exponentials unless it is given the next row to fetch, and the last to
// write. It is all asked for here, since a branch among them would keep them from overlapping.
INLINE void overlap_memory_traffic(const strip *s, bool saves, int64_t vector,
                                   pending_store *pending) {
    const char *results = (const char *)(s->pending.to ? s->x : s->out);
    UNROLL
    for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE) {
        __builtin_prefetch(s->ahead + vector * VECTOR_BYTES + line, 0, 2);
        if (saves)
            __builtin_prefetch(results + vector * VECTOR_BYTES + line + 1024);
    }
    if (saves)
        store_one_step(pending);
}

// With `saves`, the exponentials are left in `out`, which may be `x`. Without `leaves_out_max`, the
// maximum must be finite, and its 1 is only subtracted afterwards.
INLINE lane row_exp_sum(const strip *s, bool saves, bool leaves_out_max, lane max) {
    pending_store pending = s->pending;
    lane_sum sum = no_sum();
    lane largest = K(0);
    int64_t vectors = whole_vectors(s, true);
    int64_t v = 0;
    for (; v + STEP_VECTORS <= vectors; v += STEP_VECTORS) {
        overlap_memory_traffic(s, saves, v, &pending);
        lane e[STEP_VECTORS];
        add_finite(&sum, step_exponentials(s->x + v * LANES, max, leaves_out_max, e, &largest));
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++)
            if (saves)
                store(s->out + (v + i) * LANES, e[i]);
    }
    lane block = K(0);
    for (; v < vectors + (tail_lanes(s, true) != 0); v++) {
        int count = v < vectors ? LANES : tail_lanes(s, true);
        lane e = exp_of_rounded(below_max(logits_at(s, true, v, count), max));
        block += all_but_largest(e, &largest);
        if (saves)
            store_lanes(s->out + v * LANES, count, e);
    }
    add_finite(&sum, block);
    return splat(exp_sum_of_lanes(sum.sum, largest));
}

// The exponentials come last, as they may be saved over x.
INLINE row_stats measure_row(strip s, const row_job *job, bool saves) {
    row_stats stats = no_stats();
    bool normalizes = row_op_has(job->op, NORMALIZES);
    if (normalizes)
        stats.max = row_max(&s);
    if (sums_over_classes(job))
        sum_strip(s, true, job->op, &stats);
    if (!normalizes)
        return stats;
    bool has_loss = !is_softmax_alone(job);
    stats.exp_sum = !saves                            ? row_exp_sum(&s, false, true, stats.max)
                    : has_loss || isinf(stats.max[0]) ? row_exp_sum(&s, true, true, stats.max)
                                                      : row_exp_sum(&s, true, false, stats.max);
    return stats;
}

INLINE real *row_in_place(const segment *piece, const class_operand *operand, int64_t row) {
    return reals_in_place(&operand->whole, row_start(piece, row), piece->classes);
}

INLINE real *row_in_tile(const segment *piece, int which, int64_t row) {
    return (real *)tile_of(piece->plan, piece->thread, which) + row * piece->plan->pitch;
}

static const real *fetch_row(const segment *piece, const class_operand *operand, int which,
                             int64_t row, bool loaded) {
    if (!operand->present)
        return NULL;
    real *own = row_in_place(piece, operand, row);
    if (own)
        return own;
    real *tile = row_in_tile(piece, which, row);
    if (!loaded)
        read_reals(piece->plan->kernels, (char *)tile, &operand->whole, row_start(piece, row),
                   piece->classes);
    return tile;
}

// Exponentials go straight to the result, whose memory is then fetched behind the arithmetic. Not
// beside a target, though, which the result may be written over.
INLINE real *exponentials_of(const segment *piece, int64_t row) {
    if (piece->plan->streams)
        return row_in_tile(piece, STAGING_TILE, row);
    real *own =
        piece->plan->target.present ? NULL : row_in_place(piece, &piece->plan->emitted, row);
    return own ? own : row_in_tile(piece, X_TILE, row);
}

INLINE bool needs_no_work(const segment *piece, int64_t row) {
    // NOLINTNEXTLINE(*UndefinedBinary*): open_panel has set it
    return piece->rows->counts[row] == 0 && skips_ignored_rows(piece->plan->job);
}

static void measure_along(const segment *piece, panel_stats *stats) {
    const row_plan *plan = piece->plan;
    bool saves = saves_exponentials(plan);
    strip s = start_strip(piece);
    clear_stats(stats, piece->rows);
    for (int64_t row = 0; row < piece->rows->count; row++) {
        if (plan->streams) {
            s.pending = piece->rows->pending[row];
            piece->rows->pending[row].steps = 0;
        }
        if (needs_no_work(piece, row)) {
            flush_store(&s.pending);
            continue;
        }
        s.x = fetch_row(piece, &plan->x, X_TILE, row, false);
        s.target = fetch_row(piece, &plan->target, TARGET_TILE, row, false);
        s.out = saves ? exponentials_of(piece, row) : NULL;
        const char *source = dense_stretch(&plan->x.whole, row_start(piece, row), piece->classes);
        s.ahead = source ? source + larger(piece->classes * dtype_size(plan->x.whole.type), 16384)
                         : (const char *)s.x;
        real picked = label_within(piece, row) >= 0 ? s.x[label_within(piece, row)] : 0;
        row_stats found = measure_row(s, plan->job, saves);
        found.picked = splat(picked);
        if (saves && !piece->whole && s.out == row_in_tile(piece, X_TILE, row))
            write_reals(plan->kernels, &plan->emitted.whole, row_start(piece, row), piece->classes,
                        (char *)s.out);
#define STORE_FIRST_LANE(name) stats->field[STAT_##name][row] = found.name[0];
        ROW_STATS(STORE_FIRST_LANE)
    }
}

static void emit_along(const segment *piece) {
    const row_plan *plan = piece->plan;
    bool saved = saves_exponentials(plan);
    strip s = start_strip(piece);
    for (int64_t row = 0; row < piece->rows->count; row++) {
        real *own = row_in_place(piece, &plan->emitted, row);
        s.out = plan->streams ? exponentials_of(piece, row)
                : own         ? own
                              : row_in_tile(piece, X_TILE, row);
        if (needs_no_work(piece, row)) {
            memset(s.out, 0, (size_t)piece->classes * sizeof(real));
        } else {
            s.x = saved && piece->whole ? exponentials_of(piece, row)
                                        : fetch_row(piece, saved ? &plan->emitted : &plan->x,
                                                    X_TILE, row, piece->whole);
            s.target = fetch_row(piece, &plan->target, TARGET_TILE, row, piece->whole);
            row_result result = result_at(piece->rows, row, true);
            if (saved && !piece->whole)
                result.scale *= exp_nonpositive(below_max(splat(piece->own_max), result.max));
            emit_strip(s, true, plan->job, saved, result);
            if (row_op_has(plan->job->op, EMITS_GRADIENT) && label_within(piece, row) >= 0)
                s.out[label_within(piece, row)] = piece->rows->at_label[row];
        }
        if (plan->streams)
            piece->rows->pending[row] = begin_store(own, s.out, piece->classes);
        else if (!own)
            write_reals(plan->kernels, &plan->emitted.whole, row_start(piece, row), piece->classes,
                        (char *)s.out);
    }
}
