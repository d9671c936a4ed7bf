// A finished row on its way from a tile to a large result. It is streamed out during the arithmetic
// of a later row: in a burst of its own, the core would only wait for memory.
#pragma once

#include "simd/lanes.h"

enum { STEP_VECTORS = 4, STEP_REALS = STEP_VECTORS * LANES };

typedef struct {
    real *to; // on a cache line
    const real *from;
    int64_t steps;
} outbox;

INLINE void send_step(outbox *mail) {
    if (mail->steps == 0)
        return;
    UNROLL
    for (int i = 0; i < STEP_REALS; i += LANES)
        store_streaming(mail->to + i, load(mail->from + i));
    *mail = (outbox){mail->to + STEP_REALS, mail->from + STEP_REALS, mail->steps - 1};
}

INLINE void send_all(outbox *mail) {
    while (mail->steps > 0)
        send_step(mail);
}

// Writes the ends of the row now, and leaves its whole steps to be sent.
static outbox post_row(real *to, const real *from, int64_t count) {
    enum { LINE = 64 / sizeof(real) };
    int64_t head = smaller(count, (int64_t)((0 - (uintptr_t)to) % 64 / sizeof(real)));
    int64_t steps = (count - head) / STEP_REALS;
    int64_t tail = count - (count - head) % LINE;
    for (int64_t i = head + steps * STEP_REALS; i < tail; i += LANES)
        store_streaming(to + i, load(from + i));
    memcpy(to, from, (size_t)head * sizeof(real));
    memcpy(to + tail, from + tail, (size_t)(count - tail) * sizeof(real));
    return (outbox){to + head, from + head, steps};
}
