// The loops of the softmax engine. A strip is a run of vectors over a segment's classes: part of
// one row if `along`, and otherwise a vector's worth of rows. `along` is a constant after inlining.
#pragma once

#include "cpu/kernels/softmax/outbox.h"
#include "math/running_sum.h"
#include "math/softmax.h"

typedef struct {
    const real *x, *target, *weights; // the last two may be NULL
    real *out;
    int64_t classes;
    int64_t pitch;     // reals from one class to the next, unless `along`
    const char *ahead; // the memory that will be measured next
    outbox mail;       // an earlier row that is still in `out`; each step leaves before it is lost
    bool plain_target; // neither weighted nor smoothed; even multiplying by 1 would flush it
    smoothing smooth;
} strip;

// Terms are added plainly in blocks of this many vectors, and the blocks with compensation.
enum { SUM_BLOCK = 8 };

INLINE int64_t whole_vectors(const strip *s, bool along) {
    return along ? s->classes / LANES : s->classes;
}

// The lanes that a last, partial vector uses.
INLINE int tail_lanes(const strip *s, bool along) { return along ? (int)(s->classes % LANES) : 0; }

INLINE int64_t offset_of(const strip *s, bool along, int64_t vector) {
    return vector * (along ? LANES : s->pitch);
}

INLINE lane load_lanes(const real *from, int count, lane padding) {
    return count == LANES ? load(from)
                          : where(first_lanes(count), load_partial(from, count), padding);
}

INLINE void store_lanes(real *to, int count, lane value) {
    if (count == LANES)
        store(to, value);
    else
        store_partial(to, count, value);
}

INLINE lane logits_at(const strip *s, bool along, int64_t vector, int count) {
    return load_lanes(s->x + offset_of(s, along, vector), count, K(-INFINITY));
}

INLINE lane target_at(const strip *s, bool along, int64_t vector, int count) {
    lane target =
        s->target ? load_lanes(s->target + offset_of(s, along, vector), count, K(0)) : K(0);
    if (s->plain_target)
        return target;
    lane weight = !s->weights ? K(1)
                  : along     ? load_lanes(s->weights + vector * LANES, count, K(0))
                              : splat(s->weights[vector]);
    return target_part(target, weight, s->smooth);
}

INLINE lane row_total(lane sums, bool along) { return along ? splat(sum_lanes(sums)) : sums; }

// NaN is passed over here; it reaches the row through the sum.
INLINE lane strip_max(const strip *s, bool along) {
    lane max[4] = {K(-INFINITY), K(-INFINITY), K(-INFINITY), K(-INFINITY)};
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; v + 4 <= vectors; v += 4) {
        UNROLL
        for (int i = 0; i < 4; i++)
            max[i] = at_least(max[i], logits_at(s, along, v + i, LANES));
    }
    for (; v < vectors; v++)
        max[0] = at_least(max[0], logits_at(s, along, v, LANES));
    if (tail_lanes(s, along))
        max[1] = at_least(max[1], logits_at(s, along, v, tail_lanes(s, along)));
    lane all = at_least(at_least(max[0], max[1]), at_least(max[2], max[3]));
    return along ? splat(max_lanes(all)) : all;
}

// Returns e^(x - max). Unless x is the maximum, it is added to `sum` and counted in `others`.
INLINE lane add_exponential(lane x, lane max, lane *sum, lane *others) {
    lane e = exp_of_rounded(below_max(x, max));
    *sum = add_where(differs(x, max), *sum, e);
    *others = add_where(differs(x, max), *others, K(1));
    return e;
}

// The same for a step's vectors. Returns their sum. Along a row few steps hold the maximum, and the
// others need none of that care.
INLINE lane step_exponentials(const strip *s, bool along, int64_t first, lane max, lane e[],
                              lane *others) {
    lane top = logits_at(s, along, first, LANES);
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = logits_at(s, along, first + i, LANES);
        top = i ? at_least(top, e[i]) : top;
    }
    lane sum = K(0);
    if (!along || UNLIKELY(any_lane(equal(top, max)))) {
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++)
            e[i] = add_exponential(e[i], max, &sum, others);
        return sum;
    }
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        e[i] = exp_of_rounded(e[i] - max);
        sum = i ? sum + e[i] : e[i];
    }
    *others += K(STEP_VECTORS);
    return sum;
}

// Memory is idle behind the exponentials unless it is given the next row to fetch, and the last to
// write. It is all asked for here, since a branch among them would keep them from overlapping.
INLINE void keep_memory_busy(const strip *s, bool keeps, int64_t vector, outbox *mail) {
    const char *results = (const char *)(s->mail.to ? s->x : s->out);
    UNROLL
    for (int line = 0; line < STEP_VECTORS * VECTOR_BYTES; line += 64) {
        __builtin_prefetch(s->ahead + vector * VECTOR_BYTES + line, 0, 2);
        if (keeps)
            __builtin_prefetch(results + vector * VECTOR_BYTES + line + 1024);
    }
    if (keeps)
        send_step(mail);
}

// A row_stats's `rest`. With `keeps`, the exponentials are left in `out`, which may be `x`.
INLINE lane strip_rest(const strip *s, bool along, bool keeps, lane max) {
    outbox mail = s->mail;
    lane_sum rest = no_sum();
    lane others = K(0);
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; v + STEP_VECTORS <= vectors; v += STEP_VECTORS) {
        if (along)
            keep_memory_busy(s, keeps, v, &mail);
        lane e[STEP_VECTORS];
        lane step = step_exponentials(s, along, v, max, e, &others);
        UNROLL
        for (int i = 0; i < STEP_VECTORS; i++)
            if (keeps)
                store(s->out + offset_of(s, along, v + i), e[i]);
        add_finite(&rest, step);
    }
    lane block = K(0);
    for (; v < vectors + (tail_lanes(s, along) != 0); v++) {
        int count = v < vectors ? LANES : tail_lanes(s, along);
        lane e = add_exponential(logits_at(s, along, v, count), max, &block, &others);
        if (keeps)
            store_lanes(s->out + offset_of(s, along, v), count, e);
    }
    add_finite(&rest, block);
    // Each maximum but one counts as 1.
    lane maxima = K(v) - others;
    return row_total(rest.sum, along) + (row_total(maxima, along) - K(1));
}

INLINE void add_target_terms(const strip *s, bool along, row_input input, int64_t v, int count,
                             row_stats *sums) {
    lane x = logits_at(s, along, v, count);
    lane t = target_at(s, along, v, count);
    lane mass = mass_term(input, x, t);
    lane cost = cost_term(input, x, t, sums->max);
    sums->mass += count == LANES ? mass : where(first_lanes(count), mass, K(0));
    sums->cost += count == LANES ? cost : where(first_lanes(count), cost, K(0));
}

// Fills in `mass` and `cost`.
INLINE void strip_target(const strip *s, bool along, row_input input, row_stats *stats) {
    lane_sum mass = no_sum();
    lane_sum cost = no_sum();
    int64_t vectors = whole_vectors(s, along);
    for (int64_t start = 0; start <= vectors; start += SUM_BLOCK) {
        row_stats block = {.max = stats->max};
        for (int64_t v = start; v < smaller(start + SUM_BLOCK, vectors); v++)
            add_target_terms(s, along, input, v, LANES, &block);
        if (start + SUM_BLOCK > vectors && tail_lanes(s, along))
            add_target_terms(s, along, input, vectors, tail_lanes(s, along), &block);
        add_any(&mass, block.mass);
        add_any(&cost, block.cost);
    }
    stats->mass = row_total(mass.sum, along);
    stats->cost = row_total(cost.sum, along);
}

INLINE row_stats measure_strip(strip s, bool along, const softmax_job *job, bool keeps) {
    row_stats stats = no_stats();
    if (job->input != FROM_LOGITS) {
        if (has_dense_target(job) || job->input == CHECK_ROWS)
            strip_target(&s, along, job->input, &stats);
        return stats;
    }
    stats.max = strip_max(&s, along);
    if (has_dense_target(job))
        strip_target(&s, along, FROM_LOGITS, &stats);
    stats.rest =
        keeps ? strip_rest(&s, along, true, stats.max) : strip_rest(&s, along, false, stats.max);
    return stats;
}

// Several vectors at once fill the gaps in an exponential. Unless the row has just been measured,
// neither array is in the cache.
INLINE void emit_step(real *out, const real *x, row_input input, row_output output,
                      row_result row) {
    UNROLL
    for (int line = 0; input != FROM_SOFTMAX && line < STEP_VECTORS * VECTOR_BYTES; line += 64) {
        __builtin_prefetch((const char *)x + line + 2048);
        __builtin_prefetch((const char *)out + line + 2048);
    }
    lane values[STEP_VECTORS];
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++)
        values[i] = emit_class(input, output, false, row, load(x + i * LANES), K(0));
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++)
        store(out + i * LANES, values[i]);
}

INLINE void emit_loop(const strip *s, bool along, row_input input, row_output output, bool dense,
                      row_result row) {
    int64_t vectors = whole_vectors(s, along);
    int64_t v = 0;
    for (; along && !dense && v + STEP_VECTORS <= vectors; v += STEP_VECTORS)
        emit_step(s->out + v * LANES, s->x + v * LANES, input, output, row);
    for (; v < vectors; v++) {
        lane t = dense ? target_at(s, along, v, LANES) : K(0);
        store(s->out + offset_of(s, along, v),
              emit_class(input, output, dense, row, logits_at(s, along, v, LANES), t));
    }
    int tail = tail_lanes(s, along);
    if (tail) {
        lane t = dense ? target_at(s, along, vectors, tail) : K(0);
        store_partial(s->out + vectors * LANES, tail,
                      emit_class(input, output, dense, row, logits_at(s, along, vectors, tail), t));
    }
}

// The common cases get loops without branches. Kept exponentials are emitted as a saved softmax is.
INLINE void emit_strip(strip s, bool along, const softmax_job *job, bool kept, row_result row) {
    row_input input = kept ? FROM_SOFTMAX : job->input;
    bool dense = has_dense_target(job) && job->output == EMIT_GRADIENT;
    if (job->output == EMIT_LOG_SOFTMAX)
        emit_loop(&s, along, FROM_LOGITS, EMIT_LOG_SOFTMAX, false, row);
    else if (input == FROM_SOFTMAX && job->output == EMIT_SOFTMAX)
        emit_loop(&s, along, FROM_SOFTMAX, EMIT_SOFTMAX, false, row);
    else if (input == FROM_SOFTMAX && !dense)
        emit_loop(&s, along, FROM_SOFTMAX, EMIT_GRADIENT, false, row);
    else if (input == FROM_LOGITS && job->output == EMIT_SOFTMAX)
        emit_loop(&s, along, FROM_LOGITS, EMIT_SOFTMAX, false, row);
    else if (input == FROM_LOGITS && !dense)
        emit_loop(&s, along, FROM_LOGITS, EMIT_GRADIENT, false, row);
    else
        emit_loop(&s, along, input, job->output, dense, row);
}
