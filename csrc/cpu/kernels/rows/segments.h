// Measures and emits one segment of a panel, in either direction of the lanes.
#pragma once

#include "cpu/kernels/rows/panel.h"
#include "cpu/kernels/rows/strips.h"
#include "cpu/kernels/transpose.h"

typedef struct {
    const row_plan *plan;
    panel *rows;
    int thread;
    int64_t first, classes;
    // The segment has all classes, and what was loaded for measuring is still there to emit.
    bool whole;
    real own_max; // what its saved exponentials were taken against, unless it is whole
} segment;

static segment segment_of(const row_plan *plan, panel *rows, int thread, int64_t number) {
    int64_t first = number * plan->segment_classes;
    return (segment){plan,
                     rows,
                     thread,
                     first,
                     smaller(plan->segment_classes, plan->classes - first),
                     plan->segment_classes == plan->job->rules.classes && !plan->job->given.data &&
                         !plan->job->measured.data};
}

// The index of a row's label within the segment, or -1.
INLINE int64_t label_within(const segment *piece, int64_t row) {
    return index_among(piece->rows->label[row], piece->plan->job->first_class + piece->first,
                       piece->classes);
}

// Without a branch, for a whole row. An ignored row is all 0 and a bad one all NaN, whichever class
// stands in for its label.
INLINE int64_t label_or_first(const segment *piece, int64_t row) {
    return larger(piece->rows->label[row], 0);
}

INLINE strip start_strip(const segment *piece) {
    const real *weights = piece->plan->weights;
    return (strip){.weights =
                       weights ? weights + piece->plan->job->first_class + piece->first : NULL,
                   .classes = piece->classes,
                   .pitch = piece->plan->pitch,
                   .smooth = smoothing_of(piece->plan->job),
                   .plain_target = !weights && piece->plan->job->smoothing == 0};
}

// Along rows. An array of reals is used where it lies, and any other goes through a tile.

INLINE int64_t row_start(const segment *piece, int64_t row) {
    return (piece->rows->first + row) * piece->plan->classes + piece->first;
}

INLINE real *reals_in_place(const view *array, int64_t start, int64_t count) {
    char *own = array->type == REAL_DTYPE ? dense_stretch(array, start, count) : NULL;
    return (uintptr_t)own % sizeof(real) ? NULL : (real *)own;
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
        return row_in_tile(piece, OUTGOING_TILE, row);
    real *own =
        piece->plan->target.present ? NULL : row_in_place(piece, &piece->plan->emitted, row);
    return own ? own : row_in_tile(piece, X_TILE, row);
}

INLINE bool needs_no_work(const segment *piece, int64_t row) {
    const row_job *job = piece->plan->job;
    // NOLINTNEXTLINE(*UndefinedBinary*): open_panel has set it
    return piece->rows->counts[row] == 0 &&
           (row_op_has(job->op, EMITS_GRADIENT) || !(job->emitted || job->measured.data));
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
        row_stats found = measure_strip(s, true, plan->job, saves);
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

// Across rows. Every array goes through a tile, with a line of rows for each class.

INLINE bool moves_by_transpose(const segment *piece, const class_operand *operand) {
    return operand->transposes && piece->plan->segments == 1;
}

// The next panel's memory, which has the time of this one's arithmetic to arrive.
INLINE void prefetch_after(const view *array, int64_t start, int64_t count) {
    const char *stretch = dense_stretch(array, start, count);
    int64_t bytes = count * dtype_size(array->type);
    for (int64_t line = 0; stretch && line < bytes; line += CACHE_LINE)
        __builtin_prefetch(stretch + bytes + line, 0, 2);
}

static void move_columns(const segment *piece, const class_operand *operand, int which,
                         bool loads) {
    const row_plan *plan = piece->plan;
    int64_t count = piece->rows->count;
    real *tile = tile_of(plan, piece->thread, which);
    if (moves_by_transpose(piece, operand)) {
        real *staged = tile_of(plan, piece->thread, TRANSPOSING_TILE);
        int64_t size = count * piece->classes;
        real *own =
            count % LANES ? NULL : reals_in_place(&operand->whole, row_start(piece, 0), size);
        if (loads && !own)
            read_reals(plan->kernels, (char *)staged, &operand->whole, row_start(piece, 0), size);
        if (loads)
            rows_to_columns(tile, plan->pitch, own ? own : staged, count, piece->classes);
        else
            columns_to_rows(own ? own : staged, tile, plan->pitch, count, piece->classes);
        if (!loads && !own)
            write_reals(plan->kernels, &operand->whole, row_start(piece, 0), size, (char *)staged);
        return;
    }
    view line;
    view_assign(&line, &operand->rows);
    for (int64_t c = 0; c < piece->classes; c++, tile += plan->pitch) {
        line.data = operand->rows.data + (piece->first + c) * operand->class_stride;
        if (loads)
            read_reals(plan->kernels, (char *)tile, &line, piece->rows->first, count);
        else
            write_reals(plan->kernels, &line, piece->rows->first, count, (char *)tile);
        prefetch_after(&line, piece->rows->first, count);
    }
}

static void load_columns(const segment *piece) {
    move_columns(piece, &piece->plan->x, X_TILE, true);
    if (piece->plan->target.present)
        move_columns(piece, &piece->plan->target, TARGET_TILE, true);
}

INLINE strip strip_across(const segment *piece, strip s, int64_t row) {
    s.x = s.out = (real *)tile_of(piece->plan, piece->thread, X_TILE) + row;
    if (piece->plan->target.present)
        s.target = (real *)tile_of(piece->plan, piece->thread, TARGET_TILE) + row;
    return s;
}

static void measure_across(const segment *shared, panel_stats *stats) {
    const segment piece = *shared; // a copy, which no store can be thought to change
    const row_job *job = piece.plan->job;
    int64_t count = piece.rows->count;
    strip s = start_strip(&piece);
    load_columns(&piece);
    const real *tile = tile_of(piece.plan, piece.thread, X_TILE);
    real *picked = stats->field[STAT_picked];
    for (int64_t row = 0; row < count; row += LANES)
        store(picked + row, K(0));
    if (job->labels && piece.whole)
        for (int64_t row = 0; row < count; row++)
            picked[row] = tile[label_or_first(&piece, row) * s.pitch + row];
    for (int64_t row = 0; !piece.whole && row < count; row++)
        if (label_within(&piece, row) >= 0)
            picked[row] = tile[label_within(&piece, row) * s.pitch + row];
    bool saves = saves_exponentials(piece.plan);
    for (int64_t row = 0; row < count; row += LANES) {
        row_stats found = measure_strip(strip_across(&piece, s, row), false, job, saves);
        found.picked = load(picked + row);
        store_stats(stats, row, found);
    }
}

static void emit_across(const segment *shared) {
    const segment piece = *shared;
    const row_job *job = piece.plan->job;
    int64_t count = piece.rows->count;
    strip s = start_strip(&piece);
    if (!piece.whole)
        load_columns(&piece);
    bool saved = saves_exponentials(piece.plan);
    for (int64_t row = 0; row < count; row += LANES)
        emit_strip(strip_across(&piece, s, row), false, job, saved,
                   result_at(piece.rows, row, false));
    real *tile = tile_of(piece.plan, piece.thread, X_TILE);
    bool patches = job->labels && row_op_has(job->op, EMITS_GRADIENT);
    if (patches && piece.whole)
        for (int64_t row = 0; row < count; row++)
            tile[label_or_first(&piece, row) * s.pitch + row] = piece.rows->at_label[row];
    for (int64_t row = 0; patches && !piece.whole && row < count; row++)
        if (label_within(&piece, row) >= 0)
            tile[label_within(&piece, row) * s.pitch + row] = piece.rows->at_label[row];
    move_columns(&piece, &piece.plan->emitted, X_TILE, false);
}
