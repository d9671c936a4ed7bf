// Lets Ctrl-C stop a long call. Only the calling thread can ask Python, so the others follow it.
#pragma once

#include "core/failure.h"
#include "cpu/thread_pool.h"

#include <stdatomic.h>

enum { POLL_NANOSECONDS = 100000000 };

typedef struct interrupts {
    bool (*poll)(struct interrupts *); // whether a signal's handler has raised an exception
    int64_t next_poll;                 // 0 until the first question
    atomic_bool has_stopped;
} interrupts;

// `watch` is NULL for a call that may not be stopped. `thread` is as parallel_for numbers it.
static inline bool is_interrupted(interrupts *watch, int thread) {
    if (!watch || watch->has_stopped || thread > 0)
        return watch && watch->has_stopped;
    int64_t now = monotonic_nanoseconds();
    if (now >= watch->next_poll) {
        watch->has_stopped = watch->next_poll && watch->poll(watch);
        watch->next_poll = now + POLL_NANOSECONDS;
    }
    return watch->has_stopped;
}

// For the end of a job, whose results are incomplete if it has been stopped.
static inline bool require_uninterrupted(const interrupts *watch, failure *failed) {
    return !watch || !watch->has_stopped || fail(failed, INTERRUPTED, "interrupted");
}
