#include "core/loss_job.h"

#include <math.h>

#define RULE_ENUMERATOR(name, ...) RULE_##name,
enum { TARGET_RULES(RULE_ENUMERATOR) };

static const struct {
    elementwise_op check;
    int traits;
    double least, largest;
    const char *expected;
} rules[] = {
#define DESCRIBE_RULE(name, least, largest, traits, expected) \
    {OP_check_##name, traits, least, largest, expected},
    TARGET_RULES(DESCRIBE_RULE)};

static const struct {
    int rule, arrays;
    uint16_t kernels[2 * GUESSES]; // by form; 0, which is an activation, if it lacks that one
} losses[] = {
#define LIST_FORM(form, name) [form] = OP_##name##_##form,
#define DESCRIBE_LOSS(name, rule, arrays, options, FORMS) \
    {RULE_##rule, arrays, {FORMS(LIST_FORM, name)}},
    ALL_LOSSES(DESCRIBE_LOSS)};

const char *expected_target(pointwise_loss formula) { return rules[losses[formula].rule].expected; }

bool checks_prediction(pointwise_loss formula) {
    return rules[losses[formula].rule].traits & CHECKS_PREDICTION;
}

bool has_extra_array(pointwise_loss formula) { return losses[formula].arrays; }

static map_job start_pass(const loss_job *job, elementwise_op op) {
    return (map_job){
        .op = op,
        .compute = job->compute,
        .shape = job->shape,
        .attributes = {[LOSS_SCALE] = 1,
                       [LOSS_IGNORED] = job->ignored,
                       [LOSS_INVALID] = job->checked && *expected_target(job->formula) ? NAN : 1}};
}

map_job counting_pass(const loss_job *job) {
    map_job pass = start_pass(job, rules[losses[job->formula].rule].check);
    pass.shape = job->target.array ? job->target.array : job->shape;
    pass.in_c_order = !has_results(job);
    pass.attributes[CHECK_LEAST_WEIGHT] = job->checked && job->mean ? 0 : -INFINITY;
    pass.inputs[0] = job->target;
    pass.inputs[1] = job->checked ? job->weight : (map_input){NULL, 1};
    pass.inputs[2] = job->sample_weight;
    pass.inputs[3] = job->x;
    return pass;
}

bool ignores_a_valid_target(const loss_job *job) {
    int rule = losses[job->formula].rule;
    return isfinite(job->ignored) && job->ignored > rules[rule].least - 1e-4 &&
           job->ignored < rules[rule].largest + 1e-4;
}

// The cheapest form that can do the job.
static loss_form form_for(const loss_job *job, bool is_guess) {
    bool weighted = job->has_weight || job->has_sample_weight;
    // Both weights at once are too rare for forms of their own.
    if (job->hess || (job->has_weight && job->has_sample_weight))
        return WEIGHTED_HESS;
    if (!job->losses && !job->sum)
        return GRAD_ALONE;
    if (job->grad && (weighted || job->has_upstream))
        return WEIGHTED_GRAD;
    if (job->grad) // a guess takes every valid target for one that is not ignored
        return is_guess && !ignores_a_valid_target(job) ? GUESSED_GRAD : LOSS_AND_GRAD;
    if (weighted)
        return WEIGHTED_LOSS;
    return job->sum || job->mean || job->checked || isnan(job->ignored) ? LOSS_ALONE
                                                                        : UNCOUNTED_LOSS;
}

// The next form that gives all that this one does.
static loss_form more_general(loss_form form) {
    switch (form) {
    case UNCOUNTED_LOSS: return LOSS_ALONE;
    case LOSS_ALONE: return WEIGHTED_LOSS;
    default: return WEIGHTED_HESS;
    }
}

map_job loss_pass(const loss_job *job, bool is_guess) {
    loss_form form = form_for(job, is_guess);
    while (!losses[job->formula].kernels[form])
        form = more_general(form);
    map_job pass = start_pass(job, losses[job->formula].kernels[form]);
    memcpy(pass.attributes + LOSS_OPTIONS, job->options, sizeof job->options);
    if (is_guess)
        pass.attributes[LOSS_SCALE] = inverse_or_zero((double)view_size(job->shape));

    map_input *input = pass.inputs;
    *input++ = job->x;
    *input++ = job->target;
    if (has_extra_array(job->formula))
        *input++ = job->extra;
    if (HAS(form, TAKES_SECOND_WEIGHT) || job->has_weight)
        *input++ = job->weight;
    if (HAS(form, TAKES_SECOND_WEIGHT) || (HAS(form, TAKES_WEIGHT) && !job->has_weight))
        *input++ = job->sample_weight;
    *input = job->upstream;

    const view **output = pass.outputs;
    if (HAS(form, GIVES_LOSS))
        *output++ = job->losses;
    *output++ = job->grad;
    *output = job->hess;
    return pass;
}
