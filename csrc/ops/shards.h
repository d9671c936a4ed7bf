// The two local steps of a class-parallel op. Each rank measures its shard; Python gathers the
// statistics; each rank merges them and finishes.
#pragma once

#include "ops/rows.h"

// A forward op's last parameters. Its variant is the place of the first of them.
// clang-format off
#define STEP_PARAMETERS \
    {"step", CHOICE, .choices = step_names}, {"first_class", INTEGER}, \
    {"classes", INTEGER, .optional = true}, {"gathered", ARRAY, .optional = true, .shared = true}
// clang-format on
typedef enum { WHOLE, MEASURE, FINISH } local_step;
extern const char *const step_names[];

static inline local_step step_of(const op_call *c) { return c->arguments[c->op->variant].integer; }

// These set the call's class axis and classes: from those parameters, or for equal shards from a
// parameter `rank` and the `nranks` after it.
bool place_shard(op_call *);
bool place_equal_shard(op_call *, int rank_index);

// Ends the plan of a forward op with so many labels a row. Measuring has the statistics as its
// result, in place of those declared so far.
bool plan_step(op_call *, int64_t labels);

// Starts a job on the main operand's rows, with the labels of a job of the engine.
shard_job shard_job_for(const softmax_job *, int64_t labels);
bool run_shard_job(op_call *, shard_job *, shard_step);

// Lays out a block of values for the main operand's rows, with that many fields on the class axis.
void lay_out_fields(view *, const op_call *, void *data, dtype, int64_t fields);

// Leaves in `stats` what the call's step has to give: this rank's statistics, or all ranks' merged.
// `job` says what to measure, and `labels` what to pick.
bool find_stats(op_call *, view *stats, const softmax_job *job, shard_job *labels, bool validate);

// Labels are checked before measuring, so that an error reaches the other ranks: theirs may be of
// another dtype.
bool check_shard_labels(op_call *, const row_work *);

// Runs `work` from merged statistics.
bool finish_from(op_call *, const view *stats, row_work *, bool validate);
