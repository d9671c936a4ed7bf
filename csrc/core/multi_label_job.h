// The work on each row of the multi-label loss that grows with its labels and not with its classes.
// The class axis is the last, and rows are numbered in C order.
#pragma once

#include "core/row_job.h"
#include "core/row_values.h"

typedef enum {
    PICK_LABELS,  // picks <- x at each label that this rank holds
    WEIGH_TERMS,  // out <- the loss, from stats and picks
    FIND_SLOPES,  // what the gradient needs, from the softmax in x
    PATCH_LABELS, // out <- that gradient at the labels
} multi_label_step;

enum { MULTI_X, MULTI_LABELS, MULTI_WEIGHTS, MULTI_UPSTREAM, MULTI_OUT, MULTI_OPERANDS };

// An entry of a row's hash table of labels, which has twice as many as the row has labels.
typedef struct {
    int64_t label; // within the shard; NO_LABEL if the entry is free
    double slope;
} label_slot;

typedef struct {
    multi_label_step step;
    dtype compute;
    label_rules rules;
    int64_t rows, first_class, width;
    int64_t labels;  // of each row
    row_parts stats; // of whole rows
    row_parts picks; // each rank's statistics, with a field for each label from STAT_PICKED on
    bool sums;
    // FIND_SLOPES leaves, for each row, its table and a one-label problem whose gradient is right
    // at every other class.
    label_slot *slots;
    int64_t *stand_in_labels;
    double *stand_in_upstream;
} multi_label_task;

typedef struct {
    multi_label_task task;
    const view *arrays[MULTI_OPERANDS]; // their rows broadcast to those of x; NULL where unused
} multi_label_job;

static inline row_values first_row(const multi_label_job *job, int operand) {
    const view *array = job->arrays[operand];
    const view *x = job->arrays[MULTI_X];
    row_values row = {NULL};
    if (!array)
        return row;
    row.data = array->data;
    row.stride = broadcast_stride(array, x, x->ndim - 1);
    row.type = array->type;
    row.swapped = array->swapped;
    return row;
}
