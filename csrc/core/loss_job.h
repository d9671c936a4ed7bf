// A pointwise loss as a back end receives it, and the elementwise passes that it is made of.
#pragma once

#include "core/map_job.h"
#include "core/tally.h"

#define LOSS_ENUMERATOR(name, ...) LOSS_##name,
typedef enum { ALL_LOSSES(LOSS_ENUMERATOR) LOSS_COUNT } pointwise_loss;
#define FIRST_TABLE_LOSS LOSS_mse_loss // the binary losses come before it

typedef struct {
    pointwise_loss formula;
    dtype compute;
    const view *shape;
    map_input x, target;
    map_input extra; // the formula's own array, if it has one
    double options[MAX_ATTRIBUTES - LOSS_OPTIONS];
    double ignored; // the ignored target; no target is near infinity

    // A weight of 0 drops an element unchecked. Only `sample_weight` changes a mean's denominator.
    map_input weight, sample_weight, upstream;
    bool has_weight, has_sample_weight, has_upstream;

    // Any may be NULL. With none, the job only checks, and in C order.
    const view *losses, *sum, *grad, *hess;
    bool mean;     // they are all divided by the number, or the weight, of what is not ignored
    bool in_place; // one lies over an input: nothing is written twice, or after a failed check
    // Receives the denominator, and the first bad target or, in a mean, negative sample weight.
    // NULL takes them as they are.
    tally *checked;
} loss_job;

static inline bool has_results(const loss_job *job) { return job->losses || job->sum || job->grad; }

// Whether the denominator is needed in the pass itself, and not only after a sum.
static inline bool divides_elements(const loss_job *job) {
    return job->mean && (job->losses || job->grad);
}

// Otherwise a back end may guess that nothing is ignored, which reads the targets only once.
static inline bool must_count_first(const loss_job *job) {
    return !has_results(job) || (job->mean && job->has_sample_weight) ||
           (job->in_place && (job->checked || divides_elements(job)));
}

// Whether `ignored` is a value that the loss's rule would also accept.
bool ignores_a_valid_target(const loss_job *);

// Its first output is each element's share of the denominator, and its second the usual count.
map_job counting_pass(const loss_job *);

// The pass that gives the results; its first output is the loss, if it has one. A guess is scaled
// for a mean over all elements, and holds if it counts them all.
map_job loss_pass(const loss_job *, bool is_guess);

// What an error says that a bad target should have been. Empty if the loss takes any target.
const char *expected_target(pointwise_loss);
bool checks_prediction(pointwise_loss);
bool has_extra_array(pointwise_loss);
