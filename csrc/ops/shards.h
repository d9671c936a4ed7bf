// Rows that are split among ranks. Each rank measures its shard as one part of the rows; Python
// gathers the parts; and each rank merges them and finishes.
#pragma once

#include "ops/rows.h"

enum { WHOLE, MEASURE, FINISH };
extern const char *const step_names[];

// clang-format off
#define STEP_PARAMETERS \
    NAMED(step, CHOICE, .choices = step_names), NAMED(first_class, INTEGER), \
    {"classes", INTEGER, AS(all_classes), .optional = true}, \
    NAMED(gathered, ARRAY, .optional = true, .shared = true)
// clang-format on

// Sets the call's `classes`: from those parameters or, for equal shards, from `rank` and `nranks`.
bool locate_shard(op_call *);

// Ends the plan of a forward op with so many labels a row. Measuring has its part as its result,
// instead of those declared so far.
bool plan_step(op_call *, int64_t labels);

// The parts in that result, or in `gathered`.
row_parts parts_in(const view *);

// Labels are checked before measuring, so that an error reaches the other ranks: theirs may be of
// another dtype.
bool check_shard_labels(op_call *, const row_job *);

// Runs the job on the shard, which may be empty, to measure it or to emit from given parts.
bool measure_shard(op_call *, row_job, row_parts measured);
bool emit_shard(op_call *, row_job, row_parts given);

// The job without the shard, for work on parts alone. `storage` is what it has for x.
row_job merging_job(row_job, view *storage, row_parts given);

// The call's step of the op's row formula.
bool run_step(op_call *);
