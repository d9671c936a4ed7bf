// The lean schedule for whole rows of middling length, logits without a dense target. A panel is
// one block of memory, and each step runs over all of its rows before the next, so that no row
// waits for its own maximum or sum. A row's last vector overlaps the one before it.
#pragma once

#include "cpu/kernels/rows/segment.h"

static const real *packed_logits(const segment *piece, bool loaded) {
    int64_t size = piece->rows->count * piece->classes;
    const view *x = &piece->plan->x.whole;
    real *own = reals_in_place(x, row_start(piece, 0), size);
    real *tile = tile_of(piece->plan, piece->thread, X_TILE);
    if (!own && !loaded)
        read_reals(piece->plan->kernels, (char *)tile, x, row_start(piece, 0), size);
    return own ? own : tile;
}

// NaN is passed over here; it reaches the row through the sum.
INLINE real packed_max(const real *x, int64_t classes) {
    lane max[2] = {at_least(K(-INFINITY), load(x + classes - LANES)),
                   at_least(K(-INFINITY), load(x + classes - 2 * LANES))};
    for (int64_t c = 0; c < classes - 2 * LANES; c += 2 * LANES) {
        max[0] = at_least(max[0], load(x + c));
        max[1] = at_least(max[1], load(x + c + LANES));
    }
    return max_lanes(at_least(max[0], max[1]));
}

typedef struct {
    const real *x;
    real *saved;
    int64_t classes;
    const char *next, *result; // memory to prefetch
} packed_row;

// Without `largest`, the maximum's own 1 is summed too.
INLINE lane packed_term(const packed_row *row, int64_t c, lane max, bool careful, mask counts,
                        lane *largest) {
    lane x = load(row->x + c);
    lane e = exp_of_rounded(careful ? below_max(x, max) : x - max);
    store(row->saved + c, e);
    e = where(counts, e, K(0));
    return largest ? all_but_largest(e, largest) : e;
}

INLINE real packed_exp_sum(const packed_row *row, lane max, bool careful, bool leaves_out_max) {
    lane_sum sum = no_sum();
    lane own_largest = K(0);
    lane *largest = leaves_out_max ? &own_largest : NULL;
    mask all = first_lanes(LANES);
    int64_t c = 0;
    for (; c + STEP_REALS <= row->classes; c += STEP_REALS) {
        UNROLL
        for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += CACHE_LINE) {
            __builtin_prefetch(row->next + c * (int64_t)sizeof(real) + line, 0, 2);
            __builtin_prefetch(row->result + c * (int64_t)sizeof(real) + line, 0, 2);
        }
        lane terms[STEP_VECTORS];
        UNROLL
        for (int v = 0; v < STEP_VECTORS; v++)
            terms[v] = packed_term(row, c + v * LANES, max, careful, all, largest);
        add_finite(&sum, (terms[0] + terms[1]) + (terms[2] + terms[3]));
    }
    lane others = K(0);
    for (; c + LANES <= row->classes; c += LANES)
        others += packed_term(row, c, max, careful, all, largest);
    if (c < row->classes)
        others += packed_term(row, row->classes - LANES, max, careful,
                              negated(first_lanes((int)(c + LANES - row->classes))), largest);
    others += sum.sum;
    return leaves_out_max ? exp_sum_of_lanes(others, own_largest) : sum_lanes(others) - 1;
}

static void measure_packed(const segment *shared, panel_stats *stats) {
    const segment piece = *shared; // a copy, which no store can be thought to change
    const row_plan *plan = piece.plan;
    const real *x = packed_logits(&piece, false);
    int64_t count = piece.rows->count;
    clear_stats(stats, piece.rows);
    for (int64_t row = 0; row < count; row++) {
        stats->field[STAT_max][row] = packed_max(x + row * piece.classes, piece.classes);
        stats->field[STAT_picked][row] = x[row * piece.classes + label_or_first(&piece, row)];
    }
    real *saved = tile_of(plan, piece.thread, STAGING_TILE);
    const char *next = dense_stretch(&plan->x.whole, row_start(&piece, 0), 1);
    const char *result =
        plan->emitted.present ? dense_stretch(&plan->emitted.whole, row_start(&piece, 0), 1) : NULL;
    int64_t row_bytes = piece.classes * dtype_size(plan->x.whole.type);
    packed_row each = {x, saved, piece.classes,
                       next ? next + count * row_bytes : (const char *)saved,
                       result ? result : (const char *)saved};
    bool has_loss = !is_softmax_alone(plan->job);
    bool skips = skips_ignored_rows(plan->job);
    for (int64_t row = 0; row < count; row++) {
        real max = stats->field[STAT_max][row];
        if (!skips || piece.rows->counts[row] != 0)
            stats->field[STAT_exp_sum][row] =
                UNLIKELY(isinf(max)) ? packed_exp_sum(&each, splat(max), true, true)
                : has_loss           ? packed_exp_sum(&each, splat(max), false, true)
                                     : packed_exp_sum(&each, splat(max), false, false);
        each = (packed_row){each.x + piece.classes, each.saved + piece.classes, piece.classes,
                            each.next + row_bytes, each.result + row_bytes};
    }
}

INLINE void emit_packed_rows(const segment *piece, real *out, const real *from, row_op op) {
    const panel *rows = piece->rows;
    int64_t classes = piece->classes;
    for (int64_t row = 0; row < rows->count; row++, out += classes, from += classes) {
        row_result result = result_at(rows, row, true);
        // First, as `out` may be `from`.
        lane last = emit_class(op, result, (row_class){load(from + classes - LANES)}, true);
#pragma GCC unroll 2
        for (int64_t c = 0; c < classes - LANES; c += LANES)
            store(out + c, emit_class(op, result, (row_class){load(from + c)}, true));
        store(out + classes - LANES, last);
        if (row_op_has(op, EMITS_GRADIENT))
            out[label_or_first(piece, row)] = rows->at_label[row];
    }
}

static void emit_packed(const segment *shared) {
    const segment piece = *shared;
    const row_plan *plan = piece.plan;
    int64_t size = piece.rows->count * piece.classes;
    real *own = reals_in_place(&plan->emitted.whole, row_start(&piece, 0), size);
    real *saved = tile_of(plan, piece.thread, STAGING_TILE);
    real *out = own ? own : saved;
    switch (plan->job->op) {
    case ROW_SOFTMAX: emit_packed_rows(&piece, out, saved, ROW_SOFTMAX); break;
    case ROW_CROSS_ENTROPY: emit_packed_rows(&piece, out, saved, ROW_CROSS_ENTROPY); break;
    default: emit_packed_rows(&piece, out, packed_logits(&piece, true), ROW_LOG_SOFTMAX); break;
    }
    if (!own)
        write_reals(plan->kernels, &plan->emitted.whole, row_start(&piece, 0), size, (char *)saved);
}
