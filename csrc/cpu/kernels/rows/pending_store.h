// A finished row on its way from a tile to a large result. It is streamed out during the arithmetic
// of a later row: in a burst of its own, the core would only wait for memory.
#pragma once

#include "cpu/cpu.h"
#include "simd/lanes.h"

enum { STEP_VECTORS = 4, STEP_REALS = STEP_VECTORS * LANES };

typedef struct {
    real *to; // on a cache line
    const real *from;
    int64_t steps;
} pending_store;

INLINE void store_one_step(pending_store *row) {
    if (row->steps == 0)
        return;
    UNROLL
    for (int i = 0; i < STEP_REALS; i += LANES)
        store_streaming(row->to + i, load(row->from + i));
    *row = (pending_store){row->to + STEP_REALS, row->from + STEP_REALS, row->steps - 1};
}

INLINE void flush_store(pending_store *row) {
    while (row->steps > 0)
        store_one_step(row);
}

// Writes the ends of the row now, and leaves its whole steps pending.
static pending_store begin_store(real *to, const real *from, int64_t count) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    int64_t head = smaller(count, bytes_to_cache_line(to) / (int64_t)sizeof(real));
    int64_t steps = (count - head) / STEP_REALS;
    int64_t tail = count - (count - head) % LINE;
    for (int64_t i = head + steps * STEP_REALS; i < tail; i += LANES)
        store_streaming(to + i, load(from + i));
    memcpy(to, from, (size_t)head * sizeof(real));
    memcpy(to + tail, from + tail, (size_t)(count - tail) * sizeof(real));
    return (pending_store){to + head, from + head, steps};
}
