// One pass of a linear-chain CRF, as a back end receives it. math/sequences/crf.h has the formulas.
#pragma once

#include "core/frame_rows.h"
#include "core/items.h"
#include "core/labels.h"

typedef enum { CRF_LOSS, CRF_MARGINALS, CRF_DECODING } crf_kind;

// The first fills `model`, and notes which sequences have no step. The last adds up `sums`.
typedef enum { PREPARE_PASS, SEQUENCE_PASS, SUM_PASS } crf_pass;

enum { TRANSITIONS, START, END, CRF_PARAMETERS };

// Group g has the sequences g, g + groups, and so on. One team takes them in order and adds up
// their gradients for the parameters, so that those sums do not depend on the thread count.
typedef struct {
    crf_kind kind;
    crf_pass pass;
    int64_t sequences, steps, groups;
    label_rules rules; // its classes are the tags
    frame_rows emissions;
    frame_rows tags, mask;                 // a sequence's steps are its first row
    frame_rows parameters[CRF_PARAMETERS]; // the first sequence's rows

    item_arrays items;
    frame_rows emitted; // the marginals, or the gradient for the emissions
    frame_rows parameter_grads[CRF_PARAMETERS];
    bool has_backward; // for any of those
    frame_rows best_tags;
    row_values best_scores;
    int64_t no_tag; // what stands in `best_tags` where a path has no step

    // Rows of doubles, each `pitch` long, which is a multiple of the widest vector.
    int64_t pitch;
    double *model;
    double *sums; // for each group, or NULL
} crf_job;

enum { MODEL_MATRICES = 3, MODEL_VECTORS = 4 };

INLINE int64_t rows_in_model(const crf_job *job) {
    return MODEL_MATRICES * job->pitch + MODEL_VECTORS;
}

// The transitions' transpose, and then `start` and `end`.
INLINE int64_t rows_in_sums(const crf_job *job) { return job->pitch + 2; }

INLINE int64_t count_crf_tasks(const crf_job *job) {
    return job->pass == SUM_PASS ? job->rules.classes + 2 : job->groups;
}
