// What the ops over a class axis share: its checks, its labels, and running their job.
#pragma once

#include "core/softmax_job.h"
#include "ops/checks.h"

// Sets the call's `axis`, which everything below uses. Fails if it is missing or empty.
bool find_class_axis(op_call *, int64_t requested);

// The main operand's shape with one value a row, and its class axis kept with size 1 or dropped.
void shape_of_rows(view *rows, const op_call *, bool keep_axis);

bool require_labels(op_call *, int index);
bool require_class_weights(op_call *, int index);

// A job, with the views that it points to.
typedef struct {
    softmax_job job;
    view labels, upstream, losses;
    int checked; // the argument whose values can be checked, or -1
} row_work;

void start_rows(row_work *, const op_call *, row_input, row_output);
void use_labels(row_work *, const op_call *, int index, const argument *ignore_index);
void use_class_weights(row_work *, const op_call *, int index);
// These take arrays that broadcast to the rows, with or without the class axis.
void use_upstream(row_work *, const op_call *, int index, bool has_axis);
void use_loss(row_work *, const result *loss, bool has_axis);

// Checks and counts the targets as far as that is needed, and runs the job.
bool run_rows(op_call *, row_work *, bool validate);
