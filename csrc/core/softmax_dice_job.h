// One pass of the softmax Dice loss, as a back end receives it. math/softmax_dice.h has the
// formulas. A group is a sample or the whole batch, and an item is a class of a group.
#pragma once

#include "core/items.h"
#include "core/row_job.h"

typedef struct {
    // The logits and labels, whose rows are the groups' positions in C order. The first pass finds
    // the items' losses and slopes. The second has `emitted`, which gets the gradient.
    row_job softmax;
    int64_t groups, positions;
    double smooth, alpha, beta;
    item_arrays items;
    void *slopes; // two reals for each item, which the second pass may overwrite
} softmax_dice_job;
