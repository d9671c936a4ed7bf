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

// Waits for `counted`, which `count` gives for that many items, and raises if the weights are of an
// extreme size. Less extreme ones can still flush a tiny result to 0. It multiplies those by a
// power of two, which changes no mean, and returns false with `restarts` set.
bool require_weight_scale(op_call *, const tally *counted, int64_t items, denominator_pass *count);

// Calls `run`, and again whenever require_weight_scale has ended it.
bool run_rescaling_weights(op_call *, bool (*run)(op_call *));
