// What the training loss in one process shares with the class-parallel one.
#pragma once

#include "ops/rows.h"

// clang-format off
#define CROSS_ENTROPY_PARAMETERS \
    {"logits", ARRAY}, {"target", ARRAY}, CLASS_WEIGHTS_PARAMETER("weight"), IGNORE_PARAMETER, \
    {"label_smoothing", REAL}, REDUCTION_PARAMETER, {"return_grad", FLAG}, \
    {"out_grad", UPSTREAM, .optional = true}, {"validate", FLAG}
// clang-format on
enum { CROSS_ENTROPY_VALIDATE = 8, AFTER_CROSS_ENTROPY };

// Checks the arguments and declares the results, once the call's class axis is set.
bool plan_cross_entropy(op_call *);

// All of the job but where its results go.
void describe_cross_entropy(row_work *, const op_call *);
void use_cross_entropy_results(row_work *, const op_call *);
