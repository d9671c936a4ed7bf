// The schedule in which lanes run along a row. An array of reals is used where it lies, and any
// other goes through a tile.
#pragma once

#include "cpu/kernels/rows/exp_pass.h"
#include "cpu/kernels/rows/segment.h"

// From this many classes on, skipping an ignored row is worth interrupting a pass for.
enum { SKIPPED_ROW = 256 };
// Rows that go through a tile are prefetched a panel ahead, and at least this far.
enum { LEAST_PREFETCH_BYTES = 16384 };
// Other rows are prefetched this far ahead of the search for their maximum. It has to cover the
// memory's latency, in which wider vectors get further.
enum { NEXT_ROW_PREFETCH_BYTES = (VECTOR_BYTES == 64 ? 2 : 1) * L2_PREFETCH_DISTANCE };

INLINE saving saving_of(const row_plan *plan) {
    return saves_exponentials(plan)               ? SAVES_EXPONENTIALS
           : plan->plain && plan->emitted.present ? SAVES_LOGITS
                                                  : SAVES_NOTHING;
}

static row_block fetch_rows(const segment *piece, const class_operand *operand, int which,
                            bool loaded) {
    const row_plan *plan = piece->plan;
    if (!operand->present)
        return (row_block){NULL};
    row_block own = rows_in_place(piece, operand, piece->rows->first, piece->rows->count);
    if (own.first)
        return own;
    real *tile = tile_of(plan, piece->thread, which);
    if (!loaded) // a panel of several rows has all their classes
        read_reals(plan->kernels, (char *)tile, &operand->whole, row_start(piece, 0),
                   piece->rows->count * piece->classes);
    return (row_block){tile, piece->classes};
}

INLINE real *row_of(row_block block, int64_t row) {
    return block.first ? block.first + row * block.step : NULL;
}

// A row that is split leaves its exponentials in the result, as another thread may emit it. Beside
// a dense target, that also fetches the result's memory while the core has arithmetic to do.
INLINE row_block saved_rows(const segment *piece) {
    const row_plan *plan = piece->plan;
    row_block own = {NULL};
    if (plan->saves_in_result)
        own = rows_in_place(piece, &plan->emitted, piece->rows->first, 1);
    return own.first ? own : (row_block){tile_of(plan, piece->thread, STAGING_TILE), plan->pitch};
}

INLINE bool needs_no_work(const segment *piece, int64_t row) {
    // NOLINTNEXTLINE(*UndefinedBinary*): open_panel has set it
    return piece->rows->counts[row] == 0 && skips_ignored_rows(piece->plan->job);
}

INLINE real *extra_row(const segment *piece, int64_t row) {
    return (real *)tile_of(piece->plan, piece->thread, EXTRA_TILE) + row * piece->classes;
}

// The rows of x as the op's steps see them.
static row_block fetch_logits(const segment *piece, bool loaded) {
    const row_plan *plan = piece->plan;
    row_block x = fetch_rows(piece, &plan->x, X_TILE, loaded);
    if (plan->job->softcap == 0)
        return x;
    row_block capped = {tile_of(plan, piece->thread, X_TILE), piece->classes};
    for (int64_t row = 0; !loaded && row < piece->rows->count; row++)
        if (piece->classes < SKIPPED_ROW || !needs_no_work(piece, row))
            cap_logits(plan->job, row_of(capped, row), extra_row(piece, row), row_of(x, row),
                       piece->classes);
    return capped;
}

// The label's logit, and the sums over a dense target.
static void measure_target_along(const segment *piece, row_block x, panel_stats *stats,
                                 bool finds_max) {
    const row_job *job = piece->plan->job;
    int64_t count = job->labels ? piece->rows->count : 0;
    real *picked = stats->field[STAT_picked];
    for (int64_t row = 0; piece->whole && row < count; row++)
        picked[row] = x.first[row * x.step + label_or_first(piece->rows, row)];
    for (int64_t row = 0; !piece->whole && row < count; row++)
        if (label_within(piece, row) >= 0)
            picked[row] = x.first[row * x.step + label_within(piece, row)];
    if (!sums_over_classes(job))
        return;
    row_block target = fetch_rows(piece, &piece->plan->target, TARGET_TILE, false);
    strip s = start_strip(piece);
    for (int64_t row = 0; row < piece->rows->count; row++) {
        if (needs_no_work(piece, row))
            continue;
        s.x = row_of(x, row);
        s.target = row_of(target, row);
        if (saves_exponentials(piece->plan)) {
            s.out = row_of(saved_rows(piece), row);
            s.saved_target = row_op_has(job->op, HAS_TEACHER) ? extra_row(piece, row) : NULL;
        }
        row_stats found = {
            .max = splat(finds_max ? row_max(s.x, s.classes) : stats->field[STAT_max][row])};
        sum_strip(s, true, piece->plan->job->op, &found);
        stats->field[STAT_target_sum][row] = found.target_sum[0];
        stats->field[STAT_weighted_gap][row] = found.weighted_gap[0];
        if (row_op_has(job->op, HAS_TEACHER)) {
#define STORE_FIRST_LANE(name) stats->field[STAT_##name][row] = found.name[0];
            ROW_STATS(STORE_FIRST_LANE)
        }
    }
}

// A pass that has only a panel's rows to emit, which may be none.
static exp_pass pass_emitting(const segment *piece, const panel *rows, row_block to) {
    row_block saved = saved_rows(piece);
    exp_pass pass = {.classes = piece->classes, .saved = saved.first, .pitch = saved.step};
    if (rows) {
        pass.count = rows->count;
        pass.pending = (pending_rows){to.first, to.step, rows->scale, rows->max,
                                      piece->plan->streams && rows->pending.first};
    }
    return pass;
}

INLINE exp_pass part_of_pass(exp_pass pass, int64_t first, int64_t end) {
    if (end < pass.count && pass.x)
        pass.after = pass.x + end * pass.step;
    pass.count = end - first;
    pass.saved += first * pass.pitch;
    if (pass.x) {
        pass.x += first * pass.step;
        pass.ahead += first * pass.ahead_step;
        pass.max += first;
        pass.terms += first;
    }
    if (pass.pending.to) {
        pass.pending.to += first * pass.pending.step;
        pass.pending.scale += first;
        pass.pending.max += first;
    }
    return pass;
}

// Emits a panel's pending rows from `first` on.
static void flush_rows(const segment *piece, const panel *rows, int64_t first) {
    exp_pass pass = part_of_pass(pass_emitting(piece, rows, rows->pending), first, rows->count);
    emit_pending(&pass, saving_of(piece->plan));
}

// After a pass. A row whose maximum was infinite is first taken again.
INLINE void collect_stats(exp_pass all, saving saves, panel_stats *stats) {
    all.pending.to = NULL;
    for (int64_t row = 0; row < all.count; row += LANES) {
        lane max =
            where(first_lanes((int)smaller(all.count - row, LANES)), load(all.max + row), K(0));
        bool redoes = all.saved != all.x && any_infinite(max);
        for (int i = 0; UNLIKELY(redoes) && i < LANES; i++) {
            exp_pass pass = part_of_pass(all, row + i, row + i + 1);
            if (isinf(max[i]))
                exp_pass_for_infinite_max(&pass, saves);
        }
        store(stats->field[STAT_max] + row, max);
        store(stats->field[STAT_exp_sum] + row, exp_sums_of(all.terms + row));
    }
}

static void normalize_rows(const segment *piece, row_block x, panel_stats *stats) {
    const row_plan *plan = piece->plan;
    panel *rows = piece->rows;
    const panel *earlier = rows->earlier;
    int64_t count = rows->count;
    saving saves = saving_of(plan);
    const real *after = rows->has_later && plan->job->softcap == 0
                            ? rows_in_place(piece, &plan->x, rows->first + count, 1).first
                            : NULL;
    const char *source = dense_stretch(&plan->x.whole, row_start(piece, 0), 1);
    real maxima[ALONG_PANEL_ROWS + LANES];
    lane_terms terms[ALONG_PANEL_ROWS];
    for (int64_t row = count; row % LANES; row++) {
        maxima[row] = 0;
        terms[row] = (lane_terms){0};
    }
    exp_pass all = pass_emitting(piece, earlier, earlier ? earlier->pending : x);
    all.count = count;
    all.x = x.first;
    all.step = x.step;
    all.after = after;
    all.ahead_step = piece->classes * dtype_size(plan->x.whole.type);
    all.ahead = !source ? (const char *)x.first
                : after ? source + all.ahead_step + NEXT_ROW_PREFETCH_BYTES
                        : source + larger(count * all.ahead_step, LEAST_PREFETCH_BYTES);
    all.max = maxima;
    all.terms = terms;
    void (*run)(const exp_pass *) = saves == SAVES_NOTHING        ? exp_pass_for_loss
                                    : saves == SAVES_LOGITS       ? exp_pass_for_log_softmax
                                    : is_softmax_alone(plan->job) ? exp_pass_for_softmax
                                                                  : exp_pass_for_gradient;
    bool skips = piece->classes >= SKIPPED_ROW && skips_ignored_rows(plan->job);
    maxima[0] = rows->first_max;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        for (end = skips ? first : count; end < count && rows->counts[end] != 0;)
            end++;
        bool is_skipped = end == first;
        end += is_skipped;
        exp_pass pass = part_of_pass(all, first, end);
        if (is_skipped) {
            if (earlier)
                emit_pending(&pass, saves);
            maxima[first] = 0;
            terms[first] = (lane_terms){0};
            rows->knows_max = false;
            continue;
        }
        if (!rows->knows_max)
            maxima[first] = row_max(pass.x, pass.classes);
        if (pass.saved == pass.x && isinf(maxima[first]))
            exp_pass_for_infinite_max(&pass, saves); // it could not be redone below
        else
            run(&pass);
        rows->knows_max = end < count || after;
    }
    rows->first_max = maxima[count];
    collect_stats(all, saves, stats);
    if (earlier && earlier->count > count)
        flush_rows(piece, earlier, count);
}

static void measure_along(const segment *shared, panel_stats *stats) {
    const segment piece = *shared; // a copy, which no store can be thought to change
    const row_plan *plan = piece.plan;
    const row_job *job = plan->job;
    row_block x = fetch_logits(&piece, false);
    clear_stats(stats, piece.rows);
    // Exponentials that are saved over x leave no logits for afterwards.
    bool overwrites = row_op_has(job->op, NORMALIZES) && plan->saves_in_result &&
                      saved_rows(&piece).first == x.first;
    if (overwrites)
        measure_target_along(&piece, x, stats, true);
    if (row_op_has(job->op, NORMALIZES))
        normalize_rows(&piece, x, stats);
    if (!overwrites)
        measure_target_along(&piece, x, stats, false);
    real *tile = tile_of(plan, piece.thread, STAGING_TILE);
    if (plan->saves_in_result && saved_rows(&piece).first == tile)
        write_reals(plan->kernels, &plan->emitted.whole, row_start(&piece, 0), piece.classes,
                    (char *)tile);
}

// Any row op, with any target.
static void emit_strips(const segment *piece, row_block out) {
    const row_plan *plan = piece->plan;
    bool saved = saves_exponentials(plan);
    row_block x =
        !saved ? fetch_logits(piece, piece->whole || row_op_has(plan->job->op, READS_ONLY_LABEL))
        : piece->whole ? saved_rows(piece)
                       : fetch_rows(piece, &plan->emitted, X_TILE, false);
    row_block target = fetch_rows(piece, &plan->target, TARGET_TILE, piece->whole);
    strip s = start_strip(piece);
    for (int64_t row = 0; row < piece->rows->count; row++) {
        s.out = row_of(out, row);
        if (needs_no_work(piece, row)) {
            memset(s.out, 0, (size_t)piece->classes * sizeof(real));
            continue;
        }
        s.x = row_of(x, row);
        s.target = saved && row_op_has(plan->job->op, HAS_TEACHER) ? extra_row(piece, row)
                                                                   : row_of(target, row);
        row_result result = result_at(piece->rows, row, true);
        if (saved && !piece->whole && row_op_has(plan->job->op, NORMALIZES))
            result.scale *= exp_nonpositive(below_max(splat(piece->own_max), result.max));
        // Unlike a loop of stores, memset need not read the cache lines first.
        if (row_op_has(plan->job->op, READS_ONLY_LABEL) && result.scale[0] == 0)
            memset(s.out, 0, (size_t)piece->classes * sizeof(real));
        else
            emit_strip(s, true, plan->job, saved, result);
        if (row_op_has(plan->job->op, EMITS_GRADIENT) && label_within(piece, row) >= 0)
            s.out[label_within(piece, row)] = piece->rows->at_label[row];
        if (plan->job->softcap != 0)
            apply_slopes(s.out, extra_row(piece, row), piece->classes);
    }
}

// For a row whose scale cannot be divided by.
static void scale_saved_row(panel *rows, int64_t row, real *saved, int64_t pitch) {
    row_result result = result_at(rows, row, true);
    for (int64_t c = 0; c < pitch; c += LANES)
        store(saved + c, emit_class(ROW_CROSS_ENTROPY, result, (row_class){load(saved + c)}, true));
    rows->scale[row] = 1;
}

// Leaves what was saved of each row such that it only has to be scaled. Setting the label's value
// in the result afterwards would read back a line that has just been streamed.
static void prepare_plain_gradient(const segment *piece) {
    panel *rows = piece->rows;
    int64_t count = rows->count;
    row_block saved = saved_rows(piece);
    for (int64_t row = 0; row < count; row += LANES) {
        mask is_own = first_lanes((int)smaller(count - row, LANES));
        if (UNLIKELY(any_lane(both(is_own, negated(is_normal(load(rows->scale + row)))))))
            for (int64_t i = row; i < smaller(row + LANES, count); i++)
                if (!isnormal(rows->scale[i]))
                    scale_saved_row(rows, i, row_of(saved, i), saved.step);
        store(rows->at_label + row, load(rows->at_label + row) / load(rows->scale + row));
    }
    for (int64_t row = 0; row < count; row++)
        saved.first[row * saved.step + label_or_first(rows, row)] = rows->at_label[row];
}

// A long row that has to be converted goes a piece at a time, which stays in L1 in between.
static void emit_in_pieces(const segment *piece, row_block tile) {
    const row_plan *plan = piece->plan;
    enum { PIECE_CLASSES = TILE_BYTES / sizeof(real) };
    exp_pass pass = pass_emitting(piece, piece->rows, tile);
    for (int64_t done = 0; done < piece->classes; done += pass.classes) {
        int64_t left = piece->classes - done;
        pass.classes = left < 2 * PIECE_CLASSES ? left : PIECE_CLASSES;
        emit_pending(&pass, saving_of(plan));
        write_reals(plan->kernels, &plan->emitted.whole, row_start(piece, 0) + done, pass.classes,
                    (char *)tile.first);
        pass.saved += pass.classes;
    }
}

static void emit_along(const segment *piece) {
    const row_plan *plan = piece->plan;
    panel *rows = piece->rows;
    row_block own = rows_in_place(piece, &plan->emitted, rows->first, rows->count);
    row_block tile = {tile_of(plan, piece->thread, X_TILE), piece->classes};
    if (plan->plain && plan->job->op == ROW_CROSS_ENTROPY)
        prepare_plain_gradient(piece);
    if (own.first && (plan->plain || plan->streams)) {
        if (!plan->plain) { // what is pending is then only a copy
            emit_strips(piece, saved_rows(piece));
            for (int64_t row = 0; row < rows->count; row++)
                rows->scale[row] = 1;
        }
        rows->pending = own;
        return;
    }
    if (plan->plain && rows->count == 1) {
        emit_in_pieces(piece, tile);
        return;
    }
    if (plan->plain) {
        exp_pass pass = pass_emitting(piece, rows, tile);
        emit_pending(&pass, saving_of(plan));
    } else {
        emit_strips(piece, own.first ? own : tile);
    }
    if (!own.first)
        write_reals(plan->kernels, &plan->emitted.whole, row_start(piece, 0),
                    rows->count * piece->classes, (char *)tile.first);
}
