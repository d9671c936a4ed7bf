// Checks of a training loss's weights: the axes that they lie along and, in a mean, their values.
#pragma once

#include "ops/checks.h"

// It has to broadcast to the items, and in only one way that a caller might have meant.
bool require_sample_weight_shape(op_call *, const view *items, const char *items_name);

// Whether the call validates a mean that divides by a sum of weights.
bool checks_weights(const op_call *);

// Starts a pass over `sample_weight` alone, which sums it and finds its first negative entry.
const tally *count_sample_weights(op_call *);

// For the item that a check has found bad: raises if that is for its negative weight.
bool require_weight_at(op_call *, map_input weights, const view *items, int64_t position);

// Starts the pass that finds a mean's denominator, from the call's arguments.
typedef const tally *denominator_pass(op_call *);

// Waits for `counted`, which `count` gives for that many items. Raises if the weights are of a size
// at which their products with losses would overflow or underflow.
bool require_weight_scale(op_call *, const tally *counted, int64_t items, denominator_pass *count);
