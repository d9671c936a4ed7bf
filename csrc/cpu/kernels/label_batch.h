// Reads a batch of class labels, with what the vector loops need to know of each.
#pragma once

#include "cpu/cpu.h"
#include "cpu/strided.h"
#include "math/rows/formulas.h"

enum { BATCH_LABELS = 1024 / sizeof(real) };

typedef real per_row[BATCH_LABELS] __attribute__((aligned(64)));

typedef struct {
    int64_t class[BATCH_LABELS]; // as class_of gives it
    per_row code;                // the same as a real, if the classes are few or it is negative
    per_row weight;              // of its class; 0 without one, and NaN for a bad label
} label_batch;

#define read_labels KERNEL_TABLE(read_labels) // each build has its own

// `labels` is flattened, and it and `weights` may be NULL. IGNORED_LABEL fills the batch up to
// `padded`, a multiple of LANES.
void read_labels(label_batch *, const view *labels, int64_t start, int64_t count, int64_t padded,
                 label_rules, const real *weights);
