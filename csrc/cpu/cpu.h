// The CPU back end.
#pragma once

#include "cpu/totals.h"

extern const backend cpu_backend;

void *cpu_scratch(context *, int64_t bytes);
bool cpu_loss(context *, const loss_job *);
bool cpu_rows(context *, const row_job *);
bool cpu_multi_label(context *, const multi_label_job *);
bool cpu_sequences(context *, const sequence_job *);
bool cpu_pooling(context *, const pooling_job *);
bool cpu_pooling_grad(context *, const pooling_grad_job *);

// An elementwise pass that may sum its first output, count by its last, and give up as soon as an
// element does not count as 1. `summed` is the loss that it is a pass of, if that is only summed
// and has no weights; else NULL.
enum { SUMS = 1, COUNTS = 2, GIVES_UP = 4 };
bool cpu_map_totals(context *, const map_job *, int wanted, const loss_job *summed, chunk_totals *);
// Returns false, having done nothing, unless the job is small and all its operands are dense reals.
bool try_small_map(const map_job *, int64_t size);

enum { CACHE_LINE = 64 };

static inline int64_t bytes_to_cache_line(const void *address) {
    return (int64_t)((0 - (uintptr_t)address) % CACHE_LINE);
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
