// Where a job that has large items, such as images, leaves each one's loss and finds the factor of
// its gradient. ops/items.c does the rest with the NLL row op: weights, reductions and upstream
// gradients. So the arrays are that op's, dense and of the compute type.
#pragma once

#include "core/dtype.h"

enum { IGNORED_ITEM = -1 };

typedef struct {
    void *scores; // minus the loss, as a log-probability is
    void *labels; // 0, or IGNORED_ITEM
    void *grad;   // of the call's loss, for the scores
    dtype type;
} item_arrays;
