// Shares tasks of unequal cost, such as sequences, among threads that each have working memory.
#pragma once

#include "core/backend.h"
#include "cpu/interrupts.h"

// One thread, as math/sequences/team.h describes it.
typedef struct team {
    char *memory;
    interrupts *watch;
    int thread;
    int64_t work; // since it last looked for an interrupt
} team;

typedef struct {
    int64_t number;
    double cost; // in about nanoseconds
} queued_task;

typedef void task_runner(const void *job, int64_t number, team *);

// Takes the costliest first, so that the threads end together. All memory is found before any task
// runs, so that a call in place cannot fail half done.
bool run_queue(context *, queued_task tasks[], int64_t count, int64_t thread_bytes, task_runner *,
               const void *job);

static inline bool keeps_going(team *own, int64_t work) {
    own->work += work;
    if (own->work < 1000000)
        return true;
    if (is_interrupted(own->watch, own->thread))
        return false;
    own->work = 0;
    return true;
}
