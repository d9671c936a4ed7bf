// The work on each row of a class-parallel op that does not grow with the number of classes. The
// class axis is the last, and rows are numbered in C order.
#pragma once

#include "core/labels.h"
#include "core/softmax_job.h"

typedef enum {
    PICK_LABELS,  // stats <- x at each label that this rank holds
    MERGE_RANKS,  // stats <- gathered
    WEIGH_TERMS,  // out <- the multi-label loss, from merged stats
    FIND_SLOPES,  // what the multi-label gradient needs, from the softmax in x
    PATCH_LABELS, // out <- that gradient at the labels
} shard_step;

enum {
    SHARD_X,
    SHARD_LABELS,
    SHARD_WEIGHTS,
    SHARD_UPSTREAM,
    SHARD_STATS,
    SHARD_GATHERED, // the first rank's
    SHARD_OUT,
    SHARD_OPERANDS,
};

// A place in a row's hash table of labels, which has twice as many as the row has labels.
typedef struct {
    int64_t label; // within the shard; NO_LABEL if the place is free
    double slope;
} label_slot;

typedef struct {
    shard_step step;
    dtype compute;
    label_rules rules;
    int64_t first_class, width;
    int64_t labels, fields; // of each row
    int64_t ranks, rank_stride;
    bool sums;
    // FIND_SLOPES leaves, for each row, its table and a one-label problem whose gradient is right
    // at every other class.
    label_slot *slots;
    int64_t *stand_in_labels;
    double *stand_in_upstream;
} shard_task;

typedef struct {
    shard_task task;
    const view *arrays[SHARD_OPERANDS]; // their rows broadcast to those of x; NULL where unused
} shard_job;

// One row of an operand.
typedef struct {
    char *data;
    int64_t stride;
    dtype type;
    bool swapped;
} row_values;

static inline row_values first_row(const shard_job *job, int operand) {
    const view *array = job->arrays[operand];
    const view *x = job->arrays[SHARD_X];
    row_values row = {NULL};
    if (!array)
        return row;
    row.data = array->data;
    row.stride = broadcast_stride(array, x, x->ndim - 1);
    row.type = array->type;
    row.swapped = array->swapped;
    return row;
}

// Lists the axes of the rows, and returns the number of rows.
static inline int64_t shard_rows(const view *x, int order[]) {
    int64_t rows = 1;
    for (int axis = 0; axis < x->ndim - 1; axis++) {
        order[axis] = axis;
        rows *= x->shape[axis];
    }
    return rows;
}
