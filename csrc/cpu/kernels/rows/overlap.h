// Measuring is bound by arithmetic, and the other two passes by memory. So in an inner reduction,
// the loop that measures one panel can also find the next one's maxima, and emit the one before.
// Together with streaming the result, that makes the cross-entropy's gradient 1.2 times as fast on
// 512 rows of 50,257 classes.
#pragma once

#include "cpu/kernels/rows/emit.h"
#include "cpu/kernels/rows/maxima.h"

// Both have the shape of the strips that are measured.
typedef struct {
    const strips *earlier; // to be emitted, or NULL
    bool streams;
    strip_array later; // whose maxima are to be found, if any
    real *later_max;
} neighbours;

INLINE bool may_overlap(pass_kind kind) {
    return kind.inner && !kind.dense && has_fast_paths(kind.op);
}

// The neighbours of one strip.
typedef struct {
    strip earlier;
    int64_t head, end; // a step at `at` emits from `head + at` on, while `at` is below `end`
    bool streams;
    const real *later;
    lane later_max;
} overlap;

// Emits the earlier row's two ends. No cache line may be both streamed and written as usual.
INLINE overlap begin_overlap(const strip *s, const neighbours *others, int64_t number,
                             int64_t length) {
    enum { LINE = CACHE_LINE / sizeof(real), STEP = MOST_STEP_VECTORS * LANES };
    overlap beside = {*s, .streams = others->streams, strip_in(others->later, number),
                      K(-INFINITY)};
    if (!others->earlier)
        return beside;
    beside.earlier = strip_of(s->kind, others->earlier, number, s->options, s->spread);
    real *out = beside.earlier.out;
    if (emits_zeros(s->kind.op, beside.earlier.rows, number)) {
        memset(out, 0, (size_t)length * sizeof(real));
        return beside;
    }
    beside.head = beside.streams ? bytes_to_cache_line(out) / (int64_t)sizeof(real) : 0;
    beside.head += beside.head > 0 && beside.head < LANES ? LINE : 0;
    int64_t left = length - beside.head;
    beside.end = (left % STEP ? left - LANES : left) & -STEP;
    // The next row's ends, which would otherwise hold up its stores.
    for (int64_t at = beside.head + beside.end; at < length + 2 * LINE; at += LINE)
        __builtin_prefetch(out + others->earlier->out.step + at);
    emit_range(&beside.earlier, 0, beside.head, 1);
    emit_range(&beside.earlier, beside.head + beside.end, length, 1);
    return beside;
}

// Comes before the step's exponentials are saved over the earlier row's.
INLINE void overlap_step(overlap *beside, int64_t at) {
    if (beside->later)
        raise_to_step(&beside->later_max, beside->later + at, MOST_STEP_VECTORS, true);
    if (at >= beside->end)
        return;
    lane values[MOST_STEP_VECTORS];
    emit_step(values, &beside->earlier, beside->head + at, MOST_STEP_VECTORS, NULL, K(0));
    store_step(beside->earlier.out + beside->head + at, values, MOST_STEP_VECTORS, beside->streams);
}

INLINE void end_overlap(overlap *beside, const neighbours *others, int64_t number, int64_t at,
                        int64_t length) {
    if (beside->later)
        raise_to_strip(others->later_max, number, &beside->later_max, beside->later, at, length,
                       true);
}
