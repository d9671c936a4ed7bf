// The schedule in which each lane has a row. Every array goes through a tile, which has a line of
// rows for each class.
#pragma once

#include "cpu/kernels/rows/segment.h"
#include "cpu/kernels/transpose.h"

// Two vectors of rows at once fill the gaps in an exponential. More would not fit the registers.
enum { ROW_VECTORS = 2, ROWS_AT_ONCE = ROW_VECTORS * LANES };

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
        rows_to_columns(tile, plan->pitch, own ? own : staged, count, piece->classes, NULL);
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

static void load_columns(const segment *piece) {
    move_columns(piece, &piece->plan->x, X_TILE, true);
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
    UNROLL
    for (int line = 0; line < ROW_VECTORS * VECTOR_BYTES; line += CACHE_LINE)
        __builtin_prefetch(memory.start + row * memory.row_step + c * memory.class_step + line, 0,
                           2);
}

typedef struct {
    real *x;
    int64_t classes, pitch;
    panel_memory next, result;
    panel_stats *stats;
    int64_t saved_at; // where the exponentials go, in reals from their logits
} columns;

// `exp_sum` for `count` vectors of rows. Unless `careful`, every maximum is finite.
INLINE void sum_exponentials(const columns *tile, int64_t row, int count, bool careful,
                             const lane max[]) {
    lane_sum sums[ROW_VECTORS];
    lane largest[ROW_VECTORS];
    UNROLL
    for (int v = 0; v < count; v++) {
        sums[v] = no_sum();
        largest[v] = K(0);
    }
    for (int64_t start = 0; start < tile->classes; start += EXP_BLOCK) {
        lane block[ROW_VECTORS] = {0};
        for (int64_t c = start; c < smaller(start + EXP_BLOCK, tile->classes); c++) {
            prefetch_rows(tile->next, row, c);
            prefetch_rows(tile->result, row, c);
            real *x = tile->x + c * tile->pitch + row;
            UNROLL
            for (int v = 0; v < count; v++) {
                lane logit = load(x + v * LANES);
                lane e = exp_of_rounded(careful ? below_max(logit, max[v]) : logit - max[v]);
                block[v] += all_but_largest(e, &largest[v]);
                store(x + tile->saved_at + v * LANES, e);
            }
        }
        UNROLL
        for (int v = 0; v < count; v++)
            if (start)
                add_finite(&sums[v], block[v]);
            else
                sums[v].sum = block[v];
    }
    UNROLL
    for (int v = 0; v < count; v++)
        store(tile->stats->field[STAT_exp_sum] + row + v * LANES, sums[v].sum);
}

INLINE void measure_exponentials(const columns *tile, int64_t count) {
    const real *maxima = tile->stats->field[STAT_max];
    for (int64_t row = 0; row < count;) {
        lane max[ROW_VECTORS];
        lane widest = K(0);
        UNROLL
        for (int v = 0; v < ROW_VECTORS; v++) {
            max[v] = row + v * LANES < count ? load(maxima + row + v * LANES) : K(INFINITY);
            widest = at_least(widest, magnitude(max[v]));
        }
        if (UNLIKELY(any_lane(equal(widest, K(INFINITY))))) {
            sum_exponentials(tile, row, 1, true, max);
            row += LANES;
        } else {
            sum_exponentials(tile, row, ROW_VECTORS, false, max);
            row += ROWS_AT_ONCE;
        }
    }
}

// NaN is passed over here; it reaches the row through the sum.
INLINE void find_maxima(const columns *tile, const real *codes, int64_t row, int count,
                        bool picks) {
    lane max[ROW_VECTORS];
    lane picked[ROW_VECTORS];
    UNROLL
    for (int v = 0; v < count; v++) {
        max[v] = K(-INFINITY);
        picked[v] = K(0);
    }
    lane number = K(0);
    for (int64_t c = 0; c < tile->classes; c++, number += K(1)) {
        UNROLL
        for (int v = 0; v < count; v++) {
            lane x = load(tile->x + c * tile->pitch + row + v * LANES);
            max[v] = at_least(max[v], x);
            if (picks)
                picked[v] = where(equal(load(codes + row + v * LANES), number), x, picked[v]);
        }
    }
    UNROLL
    for (int v = 0; v < count; v++)
        store_stats(tile->stats, row + v * LANES, (row_stats){.max = max[v], .picked = picked[v]});
}

INLINE void find_all_maxima(const columns *tile, const panel *rows, bool picks) {
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= rows->count; row += ROWS_AT_ONCE)
        find_maxima(tile, rows->labels.code, row, ROW_VECTORS, picks);
    for (; row < rows->count; row += LANES)
        find_maxima(tile, rows->labels.code, row, 1, picks);
}

INLINE bool compares_labels(const segment *piece) {
    return piece->plan->job->labels && piece->whole && piece->classes <= FEW_CLASSES;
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
    const columns tile = {
        x,
        piece.classes,
        plan->pitch,
        memory_of(&piece, &plan->x, 1),
        memory_of(&piece, streams ? NULL : &plan->emitted, 0),
        stats,
        saves_exponentials(plan) ? 0 : (real *)tile_of(plan, piece.thread, STAGING_TILE) - x};
    if (compares_labels(&piece))
        find_all_maxima(&tile, piece.rows, true);
    else if (row_op_has(job->op, NORMALIZES))
        find_all_maxima(&tile, piece.rows, false);
    else
        clear_stats(stats, piece.rows);
    real *picked = stats->field[STAT_picked];
    if (job->labels && piece.whole && !compares_labels(&piece))
        for (int64_t row = 0; row < count; row++)
            picked[row] = x[label_or_first(&piece, row) * tile.pitch + row];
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
        measure_exponentials(&tile, count);
}

// Without a dense target, for `count` vectors of rows.
INLINE void emit_plain(const segment *piece, real *tile, int64_t row, int count, row_op op,
                       bool saved, bool compares) {
    const panel *rows = piece->rows;
    int64_t pitch = piece->plan->pitch;
    row_result results[ROW_VECTORS];
    UNROLL
    for (int v = 0; v < count; v++)
        results[v] = result_at(rows, row + v * LANES, false);
    lane number = K(0);
    for (int64_t c = 0; c < piece->classes; c++, number += K(1)) {
        UNROLL
        for (int v = 0; v < count; v++) {
            int64_t at = row + v * LANES;
            lane value =
                emit_class(op, results[v], (row_class){load(tile + c * pitch + at)}, saved);
            if (compares)
                value = where(equal(load(rows->labels.code + at), number),
                              load(rows->at_label + at), value);
            store(tile + c * pitch + at, value);
        }
    }
}

INLINE void emit_all_plain(const segment *piece, real *tile, row_op op, bool saved, bool compares) {
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= piece->rows->count; row += ROWS_AT_ONCE)
        emit_plain(piece, tile, row, ROW_VECTORS, op, saved, compares);
    for (; row < piece->rows->count; row += LANES)
        emit_plain(piece, tile, row, 1, op, saved, compares);
}

static void emit_across(const segment *shared) {
    const segment piece = *shared;
    const row_job *job = piece.plan->job;
    int64_t count = piece.rows->count;
    int64_t pitch = piece.plan->pitch;
    if (!piece.whole)
        load_columns(&piece);
    real *tile = tile_of(piece.plan, piece.thread, X_TILE);
    bool saved = saves_exponentials(piece.plan);
    bool plain = !has_dense_target(job) && (saved || job->op == ROW_LOG_SOFTMAX);
    bool patches = job->labels && row_op_has(job->op, EMITS_GRADIENT);
    if (plain && job->op == ROW_CROSS_ENTROPY && compares_labels(&piece)) {
        emit_all_plain(&piece, tile, ROW_CROSS_ENTROPY, true, true);
        patches = false;
    } else if (plain && job->op == ROW_CROSS_ENTROPY) {
        emit_all_plain(&piece, tile, ROW_CROSS_ENTROPY, true, false);
    } else if (plain && job->op == ROW_SOFTMAX) {
        emit_all_plain(&piece, tile, ROW_SOFTMAX, true, false);
    } else if (plain && job->op == ROW_LOG_SOFTMAX) {
        emit_all_plain(&piece, tile, ROW_LOG_SOFTMAX, false, false);
    } else {
        strip s = start_strip(&piece);
        for (int64_t row = 0; row < count; row += LANES)
            emit_strip(strip_across(&piece, s, row), false, job, saved,
                       result_at(piece.rows, row, false));
    }
    if (patches && piece.whole)
        for (int64_t row = 0; row < count; row++)
            tile[label_or_first(&piece, row) * pitch + row] = piece.rows->at_label[row];
    for (int64_t row = 0; patches && !piece.whole && row < count; row++)
        if (label_within(&piece, row) >= 0)
            tile[label_within(&piece, row) * pitch + row] = piece.rows->at_label[row];
    move_columns(&piece, &piece.plan->emitted, X_TILE, false);
}
