// The exponentials of rows that lanes run along. That loop is bound by arithmetic, so it also finds
// the next row's maximum and emits a row of the panel before, which keeps memory busy meanwhile.
// A row's last vector overlaps the one before it.
#pragma once

#include "cpu/kernels/rows/strips.h"
#include "cpu/kernels/transpose.h"

// Steps are added plainly in blocks of this many reals, and the blocks with compensation.
enum { EXP_BLOCK_REALS = 4 * STEP_REALS };

// What measuring leaves in a tile for emitting.
typedef enum { SAVES_NOTHING, SAVES_EXPONENTIALS, SAVES_LOGITS } saving;

// Finished rows that are still to be emitted from what was saved of them.
typedef struct {
    real *to; // NULL if there are none
    int64_t step;
    const real *scale, *max; // of each row
    bool streams;
} pending_rows;

// A row's exponentials, lane by lane: the largest, and the sum of the others.
typedef struct {
    lane sum, largest;
} lane_terms;

typedef struct {
    int64_t count, classes;
    const real *x;
    int64_t step;
    const real *after; // the row whose maximum is found last; may be NULL
    real *saved;       // holds the pending rows, or is x itself
    int64_t pitch;
    pending_rows pending;
    const char *ahead; // memory to prefetch for the first row
    int64_t ahead_step;
    real *max; // of each row; the first is given, and one more is found
    lane_terms *terms;
} exp_pass;

// One pending row, of which the steps before `end` are left.
typedef struct {
    real *to;
    const real *from;
    int64_t end;
    row_result result;
} pending_row;

INLINE lane pending_value(const pending_row *row, saving saves, int64_t c) {
    return emit_class(saves == SAVES_LOGITS ? ROW_LOG_SOFTMAX : ROW_SOFTMAX, row->result,
                      (row_class){load(row->from + c)}, true);
}

// The range is empty, or ends at least a vector into the row.
INLINE void emit_range(const pending_row *row, saving saves, int64_t c, int64_t end) {
    if (c == end)
        return;
    for (; c < end - LANES; c += LANES)
        store(row->to + c, pending_value(row, saves, c));
    store(row->to + end - LANES, pending_value(row, saves, end - LANES));
}

// Emits the row's two ends. No cache line may be both streamed and written to in the usual way.
INLINE pending_row begin_pending_row(const exp_pass *pass, int64_t number, saving saves) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    pending_rows rows = pass->pending;
    pending_row row = {rows.to + number * rows.step,
                       pass->saved + number * pass->pitch,
                       pass->classes & -STEP_REALS,
                       {.max = splat(rows.max[number]), .scale = splat(rows.scale[number])}};
    int64_t head = 0;
    if (rows.streams) {
        head = bytes_to_cache_line(row.to) / (int64_t)sizeof(real);
        head += head > 0 && head < LANES ? LINE : 0;
        row.end = (pass->classes - head) & -STEP_REALS;
        int64_t tail = pass->classes - head - row.end;
        row.end -= tail > 0 && tail < LANES ? STEP_REALS : 0;
        emit_range(&row, saves, 0, head);
        for (int64_t c = head + row.end; c < pass->classes + 2 * LINE; c += LINE)
            __builtin_prefetch(row.to + rows.step + c); // the next ends
    } else if (row.end < pass->classes) {
        prefetch_lines(row.to + row.end, PREFETCH_DISTANCE);
    }
    emit_range(&row, saves, head + row.end, pass->classes);
    return (pending_row){row.to + head, row.from + head, row.end, row.result};
}

INLINE void emit_pending_step(const pending_row *row, saving saves, bool streams, int64_t c) {
    lane values[STEP_VECTORS];
    FOR_EACH_IN_STEP values[v] = pending_value(row, saves, c + v * LANES);
    if (streams) {
        FOR_EACH_IN_STEP store_streaming(row->to + c + v * LANES, values[v]);
    } else {
        prefetch_lines(row->to + c, PREFETCH_DISTANCE);
        FOR_EACH_IN_STEP store(row->to + c + v * LANES, values[v]);
    }
}

INLINE void emit_rows_alone(exp_pass pass, saving saves) {
    for (int64_t number = 0; number < pass.count; number++) {
        pending_row row = begin_pending_row(&pass, number, saves);
        for (int64_t c = 0; c < row.end; c += STEP_REALS)
            emit_pending_step(&row, saves, pass.pending.streams, c);
    }
}

// For pending rows that no pass of exponentials follows.
static void emit_pending(const exp_pass *pass, saving saves) {
    if (saves == SAVES_LOGITS)
        emit_rows_alone(*pass, SAVES_LOGITS);
    else
        emit_rows_alone(*pass, SAVES_EXPONENTIALS);
}

// The exp_sum of a vector of rows. Adding up a row's lanes at once would make the next row wait.
INLINE lane exp_sums_of(const lane_terms terms[LANES]) {
    enum { WIDTH = sizeof(lane_terms) / sizeof(real) };
    lane sums[LANES];
    lane largest[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += GROUP_LANES) {
        load_square(sums + i, (const real *)&terms->sum + i, WIDTH);
        load_square(largest + i, (const real *)&terms->largest + i, WIDTH);
    }
    UNROLL
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLL
        for (int i = 0; i < half; i++)
            sums[i] += sums[i + half] + all_but_largest(largest[i + half], &largest[i]);
    }
    return sums[0] + (largest[0] - K(1)); // which is 0 if the maximum was left out
}

// Without `leaves_out_max`, the maximum's 1 is only subtracted afterwards.
INLINE void run_exp_pass(exp_pass pass, saving saves, bool leaves_out_max, bool max_may_be_infinite,
                         bool finds_next_max) {
    int64_t last = pass.classes - LANES;
    int64_t whole_steps = max_may_be_infinite ? 0 : pass.classes & -STEP_REALS;
    mask is_new = negated(first_lanes((int)(-pass.classes & (LANES - 1))));
#define EXPONENTIAL(x) exp_of_rounded(max_may_be_infinite ? below_max(x, max) : (x) - max)
#define TERM(e) (leaves_out_max ? all_but_largest(e, &largest) : (e))
    for (int64_t number = 0; number < pass.count; number++) {
        const real *x = pass.x + number * pass.step;
        const real *next = number + 1 < pass.count ? x + pass.step : pass.after ? pass.after : x;
        const char *ahead = pass.ahead + number * pass.ahead_step;
        real *saved = pass.saved + number * pass.pitch;
        pending_row pending = {.end = 0};
        if (saves && pass.pending.to)
            pending = begin_pending_row(&pass, number, saves);
        lane max = splat(pass.max[number]);
        lane next_max = K(-INFINITY);
        lane largest = K(0);
        lane block = K(0);
        lane_sum sum = no_sum();
        lane last_logits = load(x + last); // now, as exponentials may be saved over it
        int64_t c = 0;
        for (; c < whole_steps; c += STEP_REALS) {
            prefetch_into_l2(ahead + c * (int64_t)sizeof(real), STEP_VECTORS);
            if (UNLIKELY(c % EXP_BLOCK_REALS == 0) && c) {
                add_finite(&sum, block);
                block = K(0);
            }
            if (finds_next_max)
                next_max = max_of_step(next + c, next_max);
            lane e[STEP_VECTORS];
            FOR_EACH_IN_STEP e[v] = EXPONENTIAL(load(x + c + v * LANES));
            if (saves && c < pending.end) // after the loads, for the reason at take_flat_step
                emit_pending_step(&pending, saves, pass.pending.streams, c);
            FOR_EACH_IN_STEP {
                if (saves)
                    store(saved + c + v * LANES,
                          saves == SAVES_LOGITS ? load(x + c + v * LANES) : e[v]);
                e[v] = TERM(e[v]);
            }
            block += (e[0] + e[1]) + (e[2] + e[3]);
        }
        if (c < pass.classes) {
            prefetch_into_l2(ahead + c * (int64_t)sizeof(real), STEP_VECTORS);
            lane others = K(0);
            for (; c < last; c += LANES) {
                next_max = at_least(next_max, load(next + c));
                lane e = EXPONENTIAL(load(x + c));
                if (saves)
                    store(saved + c, saves == SAVES_LOGITS ? load(x + c) : e);
                others += TERM(e);
            }
            next_max = at_least(next_max, load(next + last));
            lane e = EXPONENTIAL(last_logits);
            if (saves)
                store(saved + last, saves == SAVES_LOGITS ? last_logits : e);
            block += others + TERM(where(is_new, e, K(0)));
        }
        block = sum.sum + (block - sum.excess);
        pass.max[number + 1] = max_lanes(next_max);
        pass.terms[number] = (lane_terms){block, largest};
    }
#undef TERM
#undef EXPONENTIAL
}

// Each is a function of its own, so that it has the registers to itself.
#define DEFINE_EXP_PASS(name, ...)                          \
    NOINLINE void name(const exp_pass *pass) {              \
        if (pass->after || pass->count > 1)                 \
            run_exp_pass(*pass, __VA_ARGS__, false, true);  \
        else                                                \
            run_exp_pass(*pass, __VA_ARGS__, false, false); \
    }
DEFINE_EXP_PASS(exp_pass_for_loss, SAVES_NOTHING, true)
DEFINE_EXP_PASS(exp_pass_for_gradient, SAVES_EXPONENTIALS, true)
DEFINE_EXP_PASS(exp_pass_for_softmax, SAVES_EXPONENTIALS, false)
DEFINE_EXP_PASS(exp_pass_for_log_softmax, SAVES_LOGITS, true)

// For one row whose maximum is infinite, and with nothing pending.
NOINLINE void exp_pass_for_infinite_max(const exp_pass *pass, saving saves) {
    run_exp_pass(*pass, saves, true, true, true);
}
