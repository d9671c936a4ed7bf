// What the pointwise losses share with Paddle's ops: planning from their arguments, and running a
// job.
#pragma once

#include "ops/checks.h"

// Paddle's ops have one result, in the dtype of x: the loss or, given an upstream gradient, the
// gradient.
bool plan_paddle_loss(op_call *);

// Describes the call: all of its arguments and results.
void start_loss(loss_job *, const op_call *, pointwise_loss);

// Checks the job's elements without running it, and raises for the first bad one.
bool require_good_elements(op_call *, const loss_job *);

// Runs the job, and raises for the first bad value if the call validates.
bool run_loss_job(op_call *, loss_job *);

// Starts and runs it, for the op's own formula.
bool run_loss(op_call *);
