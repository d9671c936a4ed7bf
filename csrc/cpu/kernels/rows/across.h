// The schedule in which each lane has a row. Every array goes through a tile, which has a line of
// rows for each class.
#pragma once

#include "cpu/kernels/rows/segment.h"
#include "cpu/kernels/transpose.h"

// A loop takes a few vectors of rows at once, which fills the gaps in an exponential.
enum { ROW_VECTORS = LANES > 8 ? 2 : 4, ROWS_AT_ONCE = ROW_VECTORS * LANES };

// Adding more exponentials without compensation would break the bound on a row of equal logits.
enum { EXP_BLOCK = 4 };

INLINE bool moves_by_transpose(const segment *piece, const class_operand *operand) {
    return operand->transposes && piece->plan->segments == 1;
}

static void transpose_panel(const segment *piece, const view *array, real *tile, bool loads) {
    const row_plan *plan = piece->plan;
    int64_t count = piece->rows->count;
    int64_t size = count * piece->classes;
    real *staged = tile_of(plan, piece->thread, STAGING_TILE);
    real *own = count % LANES ? NULL : reals_in_place(array, row_start(piece, 0), size);
    if (loads && !own)
        read_reals(plan->kernels, (char *)staged, array, row_start(piece, 0), size);
    if (loads)
        rows_to_columns(tile, plan->pitch, own ? own : staged, count, piece->classes);
    else
        columns_to_rows(own ? own : staged, tile, plan->pitch, count, piece->classes);
    if (!loads && !own)
        write_reals(plan->kernels, array, row_start(piece, 0), size, (char *)staged);
}

static void move_columns(const segment *piece, const class_operand *operand, int which,
                         bool loads) {
    const row_plan *plan = piece->plan;
    int64_t count = piece->rows->count;
    real *tile = tile_of(plan, piece->thread, which);
    if (moves_by_transpose(piece, operand)) {
        transpose_panel(piece, &operand->whole, tile, loads);
        return;
    }
    view line;
    view_assign(&line, &operand->rows);
    char *dense = dense_stretch(&line, piece->rows->first, count);
    bool streams = plan->is_large && line.type == REAL_DTYPE;
    for (int64_t c = piece->first; c < piece->first + piece->classes; c++, tile += plan->pitch) {
        line.data = operand->rows.data + c * operand->class_stride;
        char *own = dense ? dense + c * operand->class_stride : NULL;
        if (loads && own)
            plan->kernels->tiles->widen(tile, own, line.type, count);
        else if (loads)
            read_reals(plan->kernels, (char *)tile, &line, piece->rows->first, count);
        else if (own && streams)
            plan->kernels->tiles->stream(own, (char *)tile, count * (int64_t)sizeof(real));
        else
            write_reals(plan->kernels, &line, piece->rows->first, count, (char *)tile);
    }
}

INLINE real *line_of(const segment *piece, int which, int64_t c) {
    return (real *)tile_of(piece->plan, piece->thread, which) + c * piece->plan->pitch;
}

static void load_columns(const segment *piece) {
    const row_job *job = piece->plan->job;
    move_columns(piece, &piece->plan->x, X_TILE, true);
    for (int64_t c = 0; job->softcap != 0 && c < piece->classes; c++)
        cap_logits(job, line_of(piece, X_TILE, c), line_of(piece, EXTRA_TILE, c),
                   line_of(piece, X_TILE, c), piece->rows->count);
    if (piece->plan->target.present)
        move_columns(piece, &piece->plan->target, TARGET_TILE, true);
}

// Where a panel of an operand lies, so that the exponentials' loop can prefetch it piece by piece.
typedef struct {
    const char *start;
    int64_t row_step, class_step;
} panel_memory;

// Without an operand that lies densely, it is the tile, which does no harm.
static panel_memory memory_of(const segment *piece, const class_operand *operand,
                              int64_t panels_on) {
    panel_memory found = {NULL};
    int64_t size = operand && operand->present ? dtype_size(operand->whole.type) : 0;
    if (size && moves_by_transpose(piece, operand))
        found = (panel_memory){dense_stretch(&operand->whole, row_start(piece, 0), 1),
                               piece->classes * size, ROWS_AT_ONCE * size};
    else if (size)
        found = (panel_memory){dense_stretch(&operand->rows, piece->rows->first, 1), size,
                               operand->class_stride};
    if (!found.start)
        return (panel_memory){tile_of(piece->plan, piece->thread, X_TILE)};
    found.start +=
        piece->first * found.class_step + panels_on * piece->rows->count * found.row_step;
    return found;
}

INLINE void prefetch_rows(panel_memory memory, int64_t row, int64_t c) {
    prefetch_into_l2(memory.start + row * memory.row_step + c * memory.class_step, ROW_VECTORS);
}

typedef struct {
    real *x;
    int64_t classes, pitch;
    panel_memory next, result;
    panel_stats *stats;
    int64_t saved_at; // where the exponentials go, in reals from their logits
} column_tile;

// NaN is passed over here; it reaches the row through the sum. Returns whether one is infinite.
INLINE bool find_maxima(const column_tile *tile, int64_t row, int count) {
    lane max[ROW_VECTORS];
    FOR_VECTORS(count) max[v] = K(-INFINITY);
    for (int64_t c = 0; c < tile->classes; c++) {
        FOR_VECTORS(count)
        max[v] = at_least(max[v], load(tile->x + c * tile->pitch + row + v * LANES));
    }
    lane widest = K(0);
    FOR_VECTORS(count) {
        store(tile->stats->field[STAT_max] + row + v * LANES, max[v]);
        widest = at_least(widest, magnitude(max[v]));
    }
    return any_lane(equal(widest, K(INFINITY)));
}

// Unless `max_may_be_infinite`, every maximum is finite.
INLINE void save_exponentials(const column_tile *tile, int64_t row, int count,
                              bool max_may_be_infinite) {
    for (int64_t c = 0; c < tile->classes; c++) {
        prefetch_rows(tile->next, row, c);
        prefetch_rows(tile->result, row, c);
        real *x = tile->x + c * tile->pitch + row;
        lane e[ROW_VECTORS];
        FOR_VECTORS(count) {
            lane logit = load(x + v * LANES);
            lane max = load(tile->stats->field[STAT_max] + row + v * LANES);
            e[v] = exp_of_rounded(max_may_be_infinite ? below_max(logit, max) : logit - max);
        }
        FOR_VECTORS(count) store(x + tile->saved_at + v * LANES, e[v]);
    }
}

// A loop of its own, as behind an exponential it would make a chain too long for a core to overlap.
INLINE void sum_exponentials(const column_tile *tile, int64_t row, int count) {
    const real *saved = tile->x + tile->saved_at + row;
    lane_sum sums[ROW_VECTORS];
    lane largest[ROW_VECTORS];
    FOR_VECTORS(count) {
        largest[v] = load(saved + v * LANES);
        sums[v] = (lane_sum){largest[v] - largest[v], K(0)}; // 0, or NaN
    }
    int64_t c = 1;
    for (; c < smaller(1 + EXP_BLOCK, tile->classes); c++) {
        FOR_VECTORS(count)
        sums[v].sum += all_but_largest(load(saved + c * tile->pitch + v * LANES), &largest[v]);
    }
    for (; c < tile->classes;) {
        lane block[ROW_VECTORS];
        FOR_VECTORS(count)
        block[v] = all_but_largest(load(saved + c * tile->pitch + v * LANES), &largest[v]);
        int64_t end = smaller(c + EXP_BLOCK, tile->classes);
        for (c++; c < end; c++) {
            FOR_VECTORS(count)
            block[v] += all_but_largest(load(saved + c * tile->pitch + v * LANES), &largest[v]);
        }
        FOR_VECTORS(count) add_finite(&sums[v], block[v]);
    }
    FOR_VECTORS(count) store(tile->stats->field[STAT_exp_sum] + row + v * LANES, sums[v].sum);
}

// Returns how many rows can do without special values: a multiple of ROWS_AT_ONCE, or none if a
// maximum is not finite.
static int64_t find_all_maxima(const column_tile *shared, int64_t count) {
    const column_tile tile = *shared;
    bool is_special = false;
    int64_t finite_rows = count & -ROWS_AT_ONCE;
    for (int64_t row = 0; row < finite_rows; row += ROWS_AT_ONCE)
        is_special |= find_maxima(&tile, row, ROW_VECTORS);
    for (int64_t row = finite_rows; row < count; row += LANES)
        find_maxima(&tile, row, 1);
    return is_special ? 0 : finite_rows;
}

NOINLINE void measure_exponentials(const column_tile *shared, int64_t finite_rows, int64_t count) {
    const column_tile tile = *shared;
    for (int64_t row = 0; row < finite_rows; row += ROWS_AT_ONCE)
        save_exponentials(&tile, row, ROW_VECTORS, false);
    for (int64_t row = 0; row < finite_rows; row += ROWS_AT_ONCE)
        sum_exponentials(&tile, row, ROW_VECTORS);
    for (int64_t row = finite_rows; row < count; row += LANES) {
        save_exponentials(&tile, row, 1, true);
        sum_exponentials(&tile, row, 1);
    }
}

INLINE strip strip_across(const segment *piece, strip s, int64_t row) {
    s.x = s.out = (real *)tile_of(piece->plan, piece->thread, X_TILE) + row;
    if (piece->plan->target.present)
        s.target = (real *)tile_of(piece->plan, piece->thread, TARGET_TILE) + row;
    return s;
}

static void measure_across(const segment *shared, panel_stats *stats) {
    const segment piece = *shared; // a copy, which no store can be thought to change
    const row_plan *plan = piece.plan;
    const row_job *job = plan->job;
    int64_t count = piece.rows->count;
    load_columns(&piece);
    real *x = tile_of(plan, piece.thread, X_TILE);
    bool streams = plan->is_large && !moves_by_transpose(&piece, &plan->emitted);
    const column_tile tile = {
        x,
        piece.classes,
        plan->pitch,
        memory_of(&piece, &plan->x, 1),
        memory_of(&piece, streams ? NULL : &plan->emitted, 0),
        stats,
        saves_exponentials(plan) ? 0 : (real *)tile_of(plan, piece.thread, STAGING_TILE) - x};
    clear_stats(stats, piece.rows);
    int64_t finite_rows = row_op_has(job->op, NORMALIZES) ? find_all_maxima(&tile, count) : 0;
    real *picked = stats->field[STAT_picked];
    if (job->labels && piece.whole) {
        locate_labels(piece.rows->label_offsets, piece.rows->labels.code, count, 1,
                      (int)tile.pitch);
#pragma GCC unroll 8
        for (int64_t row = 0; row < count; row++)
            picked[row] = x[piece.rows->label_offsets[row]];
    }
    for (int64_t row = 0; !piece.whole && row < count; row++)
        if (label_within(&piece, row) >= 0)
            picked[row] = x[label_within(&piece, row) * tile.pitch + row];
    if (sums_over_classes(job)) {
        strip s = start_strip(&piece);
        for (int64_t row = 0; row < count; row += LANES) {
            row_stats found = load_stats(stats, row);
            sum_strip(strip_across(&piece, s, row), false, job->op, &found);
            store_stats(stats, row, found);
        }
    }
    if (row_op_has(job->op, NORMALIZES))
        measure_exponentials(&tile, finite_rows, count);
}

// Without a dense target, for `count` vectors of rows.
INLINE void emit_plain(const segment *piece, real *tile, int64_t row, int count, row_op op) {
    int64_t pitch = piece->plan->pitch;
    row_result finished[ROW_VECTORS];
    FOR_VECTORS(count) finished[v] = result_at(piece->rows, row + v * LANES, false);
    for (int64_t c = 0; c < piece->classes; c++) {
        real *saved = tile + c * pitch + row;
        FOR_VECTORS(count)
        store(saved + v * LANES,
              emit_class(op, finished[v], (row_class){load(saved + v * LANES)}, true));
    }
}

INLINE void emit_all_plain(const segment *piece, real *tile, row_op op) {
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= piece->rows->count; row += ROWS_AT_ONCE)
        emit_plain(piece, tile, row, ROW_VECTORS, op);
    for (; row < piece->rows->count; row += LANES)
        emit_plain(piece, tile, row, 1, op);
}

static void emit_across(const segment *shared) {
    const segment piece = *shared;
    const row_job *job = piece.plan->job;
    int64_t count = piece.rows->count;
    int64_t pitch = piece.plan->pitch;
    if (!piece.whole && !row_op_has(job->op, READS_ONLY_LABEL))
        load_columns(&piece);
    real *tile = tile_of(piece.plan, piece.thread, X_TILE);
    const panel *rows = piece.rows;
    if (!piece.plan->plain) {
        strip s = start_strip(&piece);
        for (int64_t row = 0; row < count; row += LANES)
            emit_strip(strip_across(&piece, s, row), false, job, saves_exponentials(piece.plan),
                       result_at(rows, row, false));
        bool patches = job->labels && row_op_has(job->op, EMITS_GRADIENT);
        for (int64_t row = 0; patches && row < count; row++)
            if (label_within(&piece, row) >= 0)
                tile[label_within(&piece, row) * pitch + row] = rows->at_label[row];
        for (int64_t c = 0; job->softcap != 0 && c < piece.classes; c++)
            apply_slopes(line_of(&piece, X_TILE, c), line_of(&piece, EXTRA_TILE, c), count);
    } else if (job->op == ROW_CROSS_ENTROPY) {
        emit_all_plain(&piece, tile, ROW_CROSS_ENTROPY);
#pragma GCC unroll 8
        for (int64_t row = 0; row < count; row++)
            tile[rows->label_offsets[row]] = rows->at_label[row];
    } else if (job->op == ROW_SOFTMAX) {
        emit_all_plain(&piece, tile, ROW_SOFTMAX);
    } else {
        emit_all_plain(&piece, tile, ROW_LOG_SOFTMAX);
    }
    move_columns(&piece, &piece.plan->emitted, X_TILE, false);
}
