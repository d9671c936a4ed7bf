// Sums over chunks of work. Chunks depend on the size alone and are merged in order, so that the
// bits do not depend on the number of threads.
#pragma once

#include "core/backend.h"
#include "core/total.h"

enum { MAX_CHUNKS = 1024 };

typedef struct {
    total sum, count;
    int64_t first_bad;
} chunk_totals;

#define NO_TOTALS ((chunk_totals){.first_bad = NO_POSITION})

static inline tally tally_of_totals(const chunk_totals *totals) {
    return tally_of(total_over(&totals->count, 1), totals->first_bad);
}

// Adds one chunk's share to `own`, which starts empty.
typedef void totals_task(void *job, int64_t chunk, int thread, chunk_totals *own);

// Runs the task for each chunk, on at most that many threads. `all` may be NULL.
bool parallel_totals(context *, int64_t chunks, int threads, totals_task *, void *job,
                     chunk_totals *all);
