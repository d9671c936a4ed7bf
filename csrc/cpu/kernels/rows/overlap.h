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
    overlap both = {*s, .streams = others->streams, strip_in(others->later, number), K(-INFINITY)};
    if (!others->earlier)
        return both;
    both.earlier = strip_of(s->kind, others->earlier, number, s->options, s->spread);
    real *out = both.earlier.out;
    if (emits_zeros(s->kind.op, both.earlier.rows, number)) {
        memset(out, 0, (size_t)length * sizeof(real));
        return both;
    }
    both.head = both.streams ? bytes_to_cache_line(out) / (int64_t)sizeof(real) : 0;
    both.head += both.head > 0 && both.head < LANES ? LINE : 0;
    int64_t left = length - both.head;
    both.end = (left % STEP ? left - LANES : left) & -STEP;
    // The next row's ends, which would otherwise hold up its stores.
    for (int64_t at = both.head + both.end; at < length + 2 * LINE; at += LINE)
        __builtin_prefetch(out + others->earlier->out.step + at);
    emit_range(&both.earlier, 0, both.head, 1);
    emit_range(&both.earlier, both.head + both.end, length, 1);
    return both;
}

// Comes before the step's exponentials are saved over the earlier row's.
INLINE void overlap_step(overlap *both, int64_t at) {
    if (both->later)
        raise_to_step(&both->later_max, both->later + at, MOST_STEP_VECTORS, true);
    if (at >= both->end)
        return;
    lane values[MOST_STEP_VECTORS];
    emit_step(values, &both->earlier, both->head + at, MOST_STEP_VECTORS, NULL, K(0));
    store_step(both->earlier.out + both->head + at, values, MOST_STEP_VECTORS, both->streams);
}

INLINE void end_overlap(overlap *both, const neighbours *others, int64_t number, int64_t at,
                        int64_t length) {
    if (both->later)
        raise_to_strip(others->later_max, number, &both->later_max, both->later, at, length, true);
}
