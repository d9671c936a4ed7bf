// The CPU back end.
#pragma once

#include "core/backend.h"
#include "core/total.h"

extern const backend cpu_backend;

void *cpu_scratch(context *, int64_t bytes);
bool cpu_map(context *, const map_job *);
bool cpu_softmax(context *, const softmax_job *);
bool cpu_shard(context *, const shard_job *);
bool cpu_pooling(context *, const pooling_job *);
bool cpu_pooling_grad(context *, const pooling_grad_job *);

// Work is cut into chunks by its size alone, so that sums do not depend on the number of threads.
enum { MAX_CHUNKS = 1024 };

typedef struct {
    total sum, count;
    int64_t first_bad;
} chunk_totals;

static inline chunk_totals merge_chunks(const chunk_totals totals[], int64_t chunks) {
    chunk_totals all = {.first_bad = NO_POSITION};
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        total_merge(&all.sum, &totals[chunk].sum);
        total_merge(&all.count, &totals[chunk].count);
        all.first_bad = smaller(all.first_bad, totals[chunk].first_bad);
    }
    return all;
}

// Writes one element of a float type, at any alignment.
void store_element(char *element, dtype type, bool swapped, double value);

static inline void store_scalar(const view *array, double value) {
    store_element(array->data, array->type, array->swapped, value);
}

// Streaming stores are ordered by nothing else, so a thread ends its share of them with this.
static inline void finish_streaming(void) {
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}
