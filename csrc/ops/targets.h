// Checks and counts of class labels and probabilities, and the errors that name a bad one.
#pragma once

#include "ops/weights.h"

// Starts the pass over a row job's labels, which counts them or sums their weights. It does not
// wait.
tally *count_labels(op_call *, const row_job *, bool weighs);

// Raises ValueError for an element that should be a whole number below `count`. It says so if the
// dtype is too narrow for that.
bool refuse_label(op_call *, const argument *, int64_t position, int64_t count,
                  const char *expected);

// These wait, and raise for the first bad target or, among labels, sample weight.
bool require_good_labels(op_call *, const row_job *, const tally *counted);
// From the ranks' statistics, if the job is given those.
bool require_probabilities(op_call *, const row_job *);

// The job that sums each row of another's probabilities. Among the parts of a split row, that sum
// is stored in the `picked` field, as there is no label.
row_job probability_check(const row_job *);
