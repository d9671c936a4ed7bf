// Measures and emits one segment of a panel, in either direction of the lanes.
#pragma once

#include "cpu/kernels/softmax/panel.h"
#include "cpu/kernels/softmax/strips.h"
#include "cpu/kernels/transpose.h"

typedef struct {
    const softmax_plan *plan;
    panel *rows;
    int thread;
    int64_t first, classes;
    // The segment has all classes, and what was loaded for measuring is still there to emit.
    bool stays;
    real own_max; // what the segment's kept exponentials were taken against, unless it stays
} segment;

static segment segment_of(const softmax_plan *plan, panel *rows, int thread, int64_t number) {
    int64_t first = number * plan->segment_classes;
    return (segment){plan,
                     rows,
                     thread,
                     first,
                     smaller(plan->segment_classes, plan->classes - first),
                     plan->segment_classes == plan->rules.classes && plan->job->steps == ALL_STEPS};
}

// The place of a row's label within the segment, or -1.
INLINE int64_t label_within(const segment *part, int64_t row) {
    return place_among(part->rows->label[row], part->plan->job->first_class + part->first,
                       part->classes);
}

// Without a branch, for a whole row. An ignored row is all 0 and a bad one all NaN, whichever class
// stands in for its label.
INLINE int64_t label_or_first(const segment *part, int64_t row) {
    return larger(part->rows->label[row], 0);
}

INLINE strip start_strip(const segment *part) {
    const real *weights = part->plan->weights;
    return (strip){.weights = weights ? weights + part->plan->job->first_class + part->first : NULL,
                   .classes = part->classes,
                   .pitch = part->plan->pitch,
                   .smooth = smoothing_of(part->plan),
                   .plain_target = !weights && part->plan->job->smoothing == 0};
}

// Along rows. An array of reals is used where it lies, and any other goes through a tile.

INLINE int64_t row_start(const segment *part, int64_t row) {
    return (part->rows->first + row) * part->plan->classes + part->first;
}

INLINE real *reals_in_place(const view *array, int64_t start, int64_t count) {
    char *own = array->type == REAL_DTYPE ? dense_stretch(array, start, count) : NULL;
    return (uintptr_t)own % sizeof(real) ? NULL : (real *)own;
}

INLINE real *row_in_place(const segment *part, const class_operand *operand, int64_t row) {
    return reals_in_place(&operand->whole, row_start(part, row), part->classes);
}

INLINE real *row_in_tile(const segment *part, int which, int64_t row) {
    return (real *)tile_of(part->plan, part->thread, which) + row * part->plan->pitch;
}

static const real *fetch_row(const segment *part, const class_operand *operand, int which,
                             int64_t row, bool loaded) {
    if (!operand->present)
        return NULL;
    real *own = row_in_place(part, operand, row);
    if (own)
        return own;
    real *tile = row_in_tile(part, which, row);
    if (!loaded)
        read_reals(part->plan->kernels, (char *)tile, &operand->whole, row_start(part, row),
                   part->classes);
    return tile;
}

// Exponentials go straight to the result, whose memory is then fetched behind the arithmetic. Not
// beside a target, though, which the result may be written over.
INLINE real *exponentials_of(const segment *part, int64_t row) {
    if (part->plan->streams)
        return row_in_tile(part, OUTGOING_TILE, row);
    real *own = part->plan->target.present ? NULL : row_in_place(part, &part->plan->emitted, row);
    return own ? own : row_in_tile(part, X_TILE, row);
}

INLINE bool needs_no_work(const segment *part, int64_t row) {
    row_output output = part->plan->job->output;
    // NOLINTNEXTLINE(*UndefinedBinary*): open_panel has set it
    return !is_check(part->plan->job) && part->rows->kept[row] == 0 &&
           (output == EMIT_NOTHING || output == EMIT_GRADIENT);
}

static void measure_along(const segment *part, panel_stats *stats) {
    const softmax_plan *plan = part->plan;
    bool keeps = keeps_exponentials(plan);
    strip s = start_strip(part);
    for (int64_t row = 0; row < part->rows->count; row += LANES)
        store_stats(stats, row, no_stats());
    for (int64_t row = 0; row < part->rows->count; row++) {
        if (plan->streams) {
            s.mail = part->rows->mail[row];
            part->rows->mail[row].steps = 0;
        }
        if (needs_no_work(part, row)) {
            send_all(&s.mail);
            continue;
        }
        s.x = fetch_row(part, &plan->x, X_TILE, row, false);
        s.target = fetch_row(part, &plan->target, TARGET_TILE, row, false);
        s.out = keeps ? exponentials_of(part, row) : NULL;
        const char *source = dense_stretch(&plan->x.whole, row_start(part, row), part->classes);
        s.ahead = source ? source + larger(part->classes * dtype_size(plan->x.whole.type), 16384)
                         : (const char *)s.x;
        if (label_within(part, row) >= 0)
            part->rows->picked[row] = s.x[label_within(part, row)];
        row_stats found = measure_strip(s, true, plan->job, keeps);
        if (keeps && !part->stays && s.out == row_in_tile(part, X_TILE, row))
            write_reals(plan->kernels, &plan->emitted.whole, row_start(part, row), part->classes,
                        (char *)s.out);
        stats->max[row] = found.max[0];
        stats->rest[row] = found.rest[0];
        stats->mass[row] = found.mass[0];
        stats->cost[row] = found.cost[0];
    }
}

static void emit_along(const segment *part) {
    const softmax_plan *plan = part->plan;
    bool kept = keeps_exponentials(plan);
    strip s = start_strip(part);
    for (int64_t row = 0; row < part->rows->count; row++) {
        real *own = row_in_place(part, &plan->emitted, row);
        s.out = plan->streams ? exponentials_of(part, row)
                : own         ? own
                              : row_in_tile(part, X_TILE, row);
        if (needs_no_work(part, row)) {
            memset(s.out, 0, (size_t)part->classes * sizeof(real));
        } else {
            s.x = kept && part->stays
                      ? exponentials_of(part, row)
                      : fetch_row(part, kept ? &plan->emitted : &plan->x, X_TILE, row, part->stays);
            s.target = fetch_row(part, &plan->target, TARGET_TILE, row, part->stays);
            row_result result = result_at(part->rows, row, true);
            if (kept && !part->stays)
                result.scale *= exp_nonpositive(below_max(splat(part->own_max), result.max));
            emit_strip(s, true, plan->job, kept, result);
            if (plan->job->output == EMIT_GRADIENT && label_within(part, row) >= 0)
                s.out[label_within(part, row)] = part->rows->at_label[row];
        }
        if (plan->streams)
            part->rows->mail[row] = post_row(own, s.out, part->classes);
        else if (!own)
            write_reals(plan->kernels, &plan->emitted.whole, row_start(part, row), part->classes,
                        (char *)s.out);
    }
}

// Across rows. Every array goes through a tile, with a line of rows for each class.

INLINE bool moves_by_transpose(const segment *part, const class_operand *operand) {
    return operand->transposes && part->plan->segments == 1;
}

// The next panel's memory, which has the time of this one's arithmetic to arrive.
INLINE void prefetch_after(const view *array, int64_t start, int64_t count) {
    const char *stretch = dense_stretch(array, start, count);
    int64_t bytes = count * dtype_size(array->type);
    for (int64_t line = 0; stretch && line < bytes; line += 64)
        __builtin_prefetch(stretch + bytes + line, 0, 2);
}

static void move_columns(const segment *part, const class_operand *operand, int which, bool loads) {
    const softmax_plan *plan = part->plan;
    int64_t count = part->rows->count;
    real *tile = tile_of(plan, part->thread, which);
    if (moves_by_transpose(part, operand)) {
        real *staged = tile_of(plan, part->thread, TRANSPOSING_TILE);
        int64_t size = count * part->classes;
        real *own =
            count % LANES ? NULL : reals_in_place(&operand->whole, row_start(part, 0), size);
        if (loads && !own)
            read_reals(plan->kernels, (char *)staged, &operand->whole, row_start(part, 0), size);
        if (loads)
            rows_to_columns(tile, plan->pitch, own ? own : staged, count, part->classes);
        else
            columns_to_rows(own ? own : staged, tile, plan->pitch, count, part->classes);
        if (!loads && !own)
            write_reals(plan->kernels, &operand->whole, row_start(part, 0), size, (char *)staged);
        return;
    }
    view line;
    view_assign(&line, &operand->rows);
    for (int64_t c = 0; c < part->classes; c++, tile += plan->pitch) {
        line.data = operand->rows.data + (part->first + c) * operand->class_stride;
        if (loads)
            read_reals(plan->kernels, (char *)tile, &line, part->rows->first, count);
        else
            write_reals(plan->kernels, &line, part->rows->first, count, (char *)tile);
        prefetch_after(&line, part->rows->first, count);
    }
}

static void load_columns(const segment *part) {
    move_columns(part, &part->plan->x, X_TILE, true);
    if (part->plan->target.present)
        move_columns(part, &part->plan->target, TARGET_TILE, true);
}

INLINE strip strip_across(const segment *part, strip s, int64_t row) {
    s.x = s.out = (real *)tile_of(part->plan, part->thread, X_TILE) + row;
    if (part->plan->target.present)
        s.target = (real *)tile_of(part->plan, part->thread, TARGET_TILE) + row;
    return s;
}

static void measure_across(const segment *shared, panel_stats *stats) {
    const segment part = *shared; // a copy, which no store can be thought to change
    const softmax_job *job = part.plan->job;
    int64_t count = part.rows->count;
    strip s = start_strip(&part);
    load_columns(&part);
    const real *tile = tile_of(part.plan, part.thread, X_TILE);
    if (job->labels && part.stays)
        for (int64_t row = 0; row < count; row++)
            part.rows->picked[row] = tile[label_or_first(&part, row) * s.pitch + row];
    for (int64_t row = 0; !part.stays && row < count; row++)
        if (label_within(&part, row) >= 0)
            part.rows->picked[row] = tile[label_within(&part, row) * s.pitch + row];
    bool keeps = keeps_exponentials(part.plan);
    for (int64_t row = 0; row < count; row += LANES)
        store_stats(stats, row, measure_strip(strip_across(&part, s, row), false, job, keeps));
}

static void emit_across(const segment *shared) {
    const segment part = *shared;
    const softmax_job *job = part.plan->job;
    int64_t count = part.rows->count;
    strip s = start_strip(&part);
    if (!part.stays)
        load_columns(&part);
    bool kept = keeps_exponentials(part.plan);
    for (int64_t row = 0; row < count; row += LANES)
        emit_strip(strip_across(&part, s, row), false, job, kept, result_at(part.rows, row, false));
    real *tile = tile_of(part.plan, part.thread, X_TILE);
    bool patches = job->labels && job->output == EMIT_GRADIENT;
    if (patches && part.stays)
        for (int64_t row = 0; row < count; row++)
            tile[label_or_first(&part, row) * s.pitch + row] = part.rows->at_label[row];
    for (int64_t row = 0; patches && !part.stays && row < count; row++)
        if (label_within(&part, row) >= 0)
            tile[label_within(&part, row) * s.pitch + row] = part.rows->at_label[row];
    move_columns(&part, &part.plan->emitted, X_TILE, false);
}
