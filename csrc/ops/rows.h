// What the ops over a class axis share: its checks, its labels, and running their job.
#pragma once

#include "core/softmax_job.h"
#include "ops/checks.h"

// clang-format off
#define IGNORE_PARAMETER {"ignore_index", INTEGER, .optional = true}
#define REDUCTION_PARAMETER {"reduction", CHOICE, .choices = reduction_names}
#define CLASS_WEIGHTS_PARAMETER(name) {name, ARRAY, .optional = true, .shared = true}
// clang-format on

// Sets the call's `axis` and classes, which everything below uses. Fails if it is missing or empty.
bool find_class_axis(op_call *, int64_t requested);

// The main operand's shape with one value a row, and its class axis kept with size 1 or dropped.
void shape_of_rows(view *rows, const op_call *, bool keep_axis);

// The shape of a loss under a reduction.
void shape_of_loss(view *loss, const op_call *, int64_t how);

bool declare_like_main(op_call *);
bool declare_loss(op_call *, dtype type, const view *shape, int64_t how);

bool require_labels(op_call *, int index);
bool require_class_weights(op_call *, int index);
void warn_of_unused_ignore_index(op_call *, const argument *ignore_index, bool probabilities);

// A job, with the views that it points to.
typedef struct {
    softmax_job job;
    view labels, upstream, losses;
    int checked; // the argument whose values can be checked, or -1
} row_work;

void start_rows(row_work *, const op_call *, row_input, row_output);
void use_labels(row_work *, const op_call *, int index, const argument *ignore_index);
// Makes a row of each element of `labels`, for a check. The job points to `storage`.
void use_each_as_label(softmax_job *, view *storage, const view *labels);
void use_class_weights(row_work *, const op_call *, int index);
// These take arrays that broadcast to the rows, with or without the class axis.
void use_upstream(row_work *, const op_call *, int index, bool has_axis);
void use_loss(row_work *, const result *loss, bool has_axis);

// Checks and counts the targets as far as that is needed, and runs the job.
bool run_rows(op_call *, row_work *, bool validate);
// Their steps: counting them, where a check does not wait, and checking them, which does.
bool count_rows(op_call *, row_work *, bool validate);
bool check_rows(op_call *, row_work *);

// The job that counts, and perhaps checks, the targets of another.
softmax_job check_of(const softmax_job *, bool validate);

static inline bool run_softmax(op_call *c, const softmax_job *job) {
    return c->place.backend->softmax(&c->place, job);
}
