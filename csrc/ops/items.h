// Weighs and reduces the losses that a job leaves in `item_arrays`.
#pragma once

#include "core/items.h"
#include "ops/checks.h"

typedef struct {
    item_arrays arrays;
    view shape;       // of one of those, with a last axis of size 1
    argument weights; // the call's sample_weight
    bool are_checked; // the weights
} item_work;

// For items of that shape, in C order. Each starts with a loss of 0, and is not ignored.
bool start_items(op_call *, item_work *, const view *shape);

// Multiplies the sample weights by more of them.
bool weigh_items(op_call *, item_work *, const argument *weights);

// The next two need to know which items are ignored. Whichever runs first checks a mean's weights.

// Does nothing in a call without a gradient. An item whose loss is NaN by now gets a NaN factor.
bool find_item_factors(op_call *, item_work *);
// Writes the call's loss.
bool give_item_losses(op_call *, item_work *);
