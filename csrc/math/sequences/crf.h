// A CRF's loss and marginals. A tag's score at a step is the log of the sum over all prefixes that
// end there, less the step's largest. So a tag that starts unlikely is never lost.
//
// A step is a product of a matrix and a vector, in probabilities, and so needs no exponential for
// each pair of tags. Only a tag whose entering probability is too small for that is done again, in
// logarithms. As in CTC, the backward pass sends the posterior back along each tag's shares.
#pragma once

#include "core/total.h"
#include "math/log.h"
#include "math/sequences/crf_model.h"

// Beside this, the terms that have underflowed do not count.
#define LEAST_ENTERING 1e-200
#define EXP_IS_ZERO_BELOW (-750)

FORMULA real *scores_at(const crf_work *w, const crf_job *job, int64_t step) {
    return w->table + (job->has_backward ? step : step % 2) * 2 * job->pitch;
}

// The probability that enters each tag, or 0 if it is too small. The backward pass replaces it by
// the posterior over it, and the scores by their exponentials.
FORMULA real *entering_at(const crf_work *w, const crf_job *job, int64_t step) {
    return scores_at(w, job, step) + job->pitch;
}

// Some columns of the product of a vector and a matrix.
FORMULA lane times_columns(const crf_job *job, const real *vector, const real *columns) {
    const int64_t pitch = job->pitch;
    lane sums[TAGS_AT_ONCE] = {K(0), K(0), K(0), K(0)};
    for (int64_t i = 0, end = padded_tags(job); i < end; i += TAGS_AT_ONCE) {
        UNROLL
        for (int k = 0; k < TAGS_AT_ONCE; k++)
            sums[k] = mul_add(splat(vector[i + k]), load(columns + (i + k) * pitch), sums[k]);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

FORMULA void exponentiate_row(const crf_job *job, real *to, const real *scores) {
    FOR_OWN_LANES(j, 0, padded_tags(job))
        store(to + j, exp_nonpositive(load(scores + j)));
    team_wait();
}

// Returns the log-sum-exp of a + b. If it `normalizes`, their softmax is left in `shares`.
FORMULA real log_sum_of_pairs(const crf_job *job, real *shares, const real *a, const real *b,
                              bool normalizes) {
    FOR_OWN_LANES(j, 0, padded_tags(job))
        store(shares + j, load(a + j) + load(b + j));
    real max = largest_in(job, shares);
    if (max == LOG_ZERO)
        return max;
    lane terms = K(0);
    FOR_OWN_LANES(j, 0, padded_tags(job)) {
        lane gap = load(shares + j) - splat(max); // under constraints, most are far below
        store(shares + j,
              any_lane(greater(gap, K(EXP_IS_ZERO_BELOW))) ? exp_nonpositive(gap) : K(0));
        terms += load(shares + j);
    }
    real sum = sum_in_team(terms);
    if (normalizes)
        FOR_OWN_LANES(j, 0, padded_tags(job))
            store(shares + j, load(shares + j) / splat(sum));
    team_wait();
    return max + log(sum);
}

// Gives the step's scores from those before. Its emissions have been read, less their maximum.
FORMULA void enter_tags(const crf_work *w, const crf_job *job, int64_t step) {
    const crf_model model = model_of(job);
    const real *x = w->rows + EMISSIONS_ROW * job->pitch;
    const real *before = scores_at(w, job, step - 1);
    real *vector = w->rows + VECTOR_ROW * job->pitch;
    real *scores = scores_at(w, job, step);
    real *entering = entering_at(w, job, step);
    exponentiate_row(job, vector, before);
    lane needs_logarithms = K(0);
    FOR_OWN_LANES(j, 0, padded_tags(job)) {
        lane sum = times_columns(job, vector, model.odds + j);
        lane own = load(x + j) + load(model.best_entry + j);
        mask is_too_small = less(sum, K(LEAST_ENTERING));
        store(entering + j, where(is_too_small, K(0), sum));
        store(scores + j, own + logarithm(at_least(sum, K(LEAST_ENTERING))));
        needs_logarithms =
            where(both(is_too_small, greater(own, K(LOG_ZERO))), K(1), needs_logarithms);
    }
    if (max_in_team(needs_logarithms) == 0)
        return;
    for (int64_t j = 0; j < job->rules.classes; j++) {
        if (entering[j] != 0 || x[j] + model.best_entry[j] == LOG_ZERO)
            continue;
        real log_sum = log_sum_of_pairs(job, vector, before, model.scores + j * job->pitch, false);
        if (team_leads())
            scores[j] = x[j] + log_sum;
    }
    team_wait();
}

// Returns the loss, and leaves the last step's posterior in its row. Without tags, the loss is 0 if
// there is any path.
FORMULA double run_crf_forward(team *own, const crf_work *w, const crf_job *job, int64_t number) {
    const crf_model model = model_of(job);
    real *x = w->rows + EMISSIONS_ROW * job->pitch;
    bool has_tags = job->kind == CRF_LOSS;
    total loss = {{0, 0}, {0, 0}};
    for (int64_t step = 0; step < w->count; step++) {
        real max = read_emissions(w, job, number, step);
        if (!(max < TOO_LARGE_SCORE) || !keeps_going(own, cost_of_step(job)))
            return NAN;
        subtract_from(job, x, finite_or_zero(max));
        real *scores = scores_at(w, job, step);
        if (step > 0)
            enter_tags(w, job, step);
        else
            FOR_OWN_LANES(j, 0, padded_tags(job))
                store(scores + j, load(x + j) + load(model.start + j));
        int64_t tag = w->tags[step];
        real of_tag =
            x[tag] + (step ? model.scores[tag * job->pitch + w->tags[step - 1]] : model.start[tag]);
        max = finite_or_zero(largest_in(job, scores));
        subtract_from(job, scores, max);
        total_add(&loss, has_tags ? max - of_tag : 0);
    }
    real log_sum = log_sum_of_pairs(job, w->rows + POSTERIOR_ROW * job->pitch,
                                    scores_at(w, job, w->count - 1), model.end, true);
    if (log_sum == LOG_ZERO)
        return INFINITY;
    total_add(&loss, has_tags ? log_sum - model.end[w->tags[w->count - 1]] : 0);
    double value = fmax(total_over(&loss, 1), 0.0);
    return job->items.type == DT_FLOAT32 && (float)value == INFINITY ? INFINITY : value;
}

// Takes the posterior to the step before. `sums` is NULL unless the transitions have a gradient.
FORMULA void send_posterior_back(const crf_work *w, const crf_job *job, int64_t step, real factor,
                                 real *sums) {
    const crf_model model = model_of(job);
    const int64_t pitch = job->pitch;
    real *posterior = w->rows + POSTERIOR_ROW * pitch;
    real *earlier = w->rows + EARLIER_ROW * pitch;
    real *shares = w->rows + VECTOR_ROW * pitch;
    real *before = scores_at(w, job, step - 1);
    real *ratios = entering_at(w, job, step);
    lane in_logarithms = K(0);
    FOR_OWN_LANES(j, 0, padded_tags(job)) {
        mask is_too_small = equal(load(ratios + j), K(0));
        lane own = load(posterior + j);
        store(ratios + j, where(is_too_small, K(0), own / load(ratios + j)));
        own = where(is_too_small, own, K(0));
        store(posterior + j, own); // what the product does not take back
        store(earlier + j, K(0));
        in_logarithms = at_least(in_logarithms, own);
    }
    for (int64_t j = 0, end = max_in_team(in_logarithms) > 0 ? job->rules.classes : 0; j < end;
         j++) {
        if (posterior[j] == 0)
            continue;
        log_sum_of_pairs(job, shares, before, model.scores + j * pitch, true);
        FOR_OWN_LANES(i, 0, padded_tags(job)) {
            lane flow = splat(posterior[j]) * load(shares + i);
            store(earlier + i, load(earlier + i) + flow);
            if (sums)
                store(sums + j * pitch + i,
                      mul_add(splat(factor), flow, load(sums + j * pitch + i)));
        }
    }
    exponentiate_row(job, before, before);
    FOR_OWN_LANES(i, 0, padded_tags(job))
        store(posterior + i,
              mul_add(load(before + i), times_columns(job, ratios, model.odds_back + i),
                      load(earlier + i)));
    team_wait();
}

// Adds each transition's expected count, less its count among the tags. A few steps at a time stay
// in the cache.
FORMULA void add_transition_counts(team *own, const crf_work *w, const crf_job *job, real factor,
                                   real *sums) {
    enum { STEPS_AT_ONCE = 24 };
    const int64_t pitch = job->pitch;
    const real *odds_back = model_of(job).odds_back;
    for (int64_t first = 1; first < w->count; first += STEPS_AT_ONCE) {
        int64_t steps = smaller(STEPS_AT_ONCE, w->count - first);
        for (int64_t j = 0; j < padded_tags(job) && keeps_going(own, steps * pitch);
             j += TAGS_AT_ONCE) {
            const real *before = scores_at(w, job, first - 1);
            const real *ratios = entering_at(w, job, first) + j;
            FOR_OWN_LANES(i, 0, padded_tags(job)) {
                lane counts[TAGS_AT_ONCE] = {K(0), K(0), K(0), K(0)};
                for (int64_t at = 0; at < steps * 2 * pitch; at += 2 * pitch) {
                    UNROLL
                    for (int k = 0; k < TAGS_AT_ONCE; k++)
                        counts[k] =
                            mul_add(splat(ratios[at + k]), load(before + at + i), counts[k]);
                }
                UNROLL
                for (int k = 0; k < TAGS_AT_ONCE; k++) {
                    int64_t at = (j + k) * pitch + i;
                    store(sums + at, mul_add(splat(factor), counts[k] * load(odds_back + at),
                                             load(sums + at)));
                }
            }
        }
    }
    team_wait();
    for (int64_t step = 1; team_leads() && step < w->count; step++)
        sums[w->tags[step] * pitch + w->tags[step - 1]] -= factor;
    team_wait();
}

FORMULA void add_row(const crf_job *job, real *to, const real *row) {
    FOR_OWN_LANES(j, 0, padded_tags(job))
        store(to + j, load(to + j) + load(row + j));
}

// Gives each step's posterior, less its tag if it has one, times `factor`. `sums` may be NULL.
FORMULA void run_crf_backward(team *own, const crf_work *w, const crf_job *job, int64_t number,
                              real factor, real *sums) {
    const int64_t pitch = job->pitch;
    const real *posterior = w->rows + POSTERIOR_ROW * pitch;
    real *result = w->rows + RESULT_ROW * pitch;
    real *of_transitions = job->parameter_grads[TRANSITIONS].first.data ? sums : NULL;
    for (int64_t step = w->count - 1; step >= 0; step--) {
        if (!keeps_going(own, cost_of_step(job)))
            return;
        FOR_OWN_LANES(j, 0, padded_tags(job))
            store(result + j, splat(factor) * load(posterior + j));
        team_wait();
        if (job->kind == CRF_LOSS && team_leads())
            result[w->tags[step]] = factor * (posterior[w->tags[step]] - 1);
        team_wait();
        if (job->emitted.first.data)
            write_row(frame_of(job->emitted, number, w->positions[step]), result,
                      job->rules.classes);
        if (sums && step == 0)
            add_row(job, sums + pitch * pitch, result);
        if (sums && step == w->count - 1)
            add_row(job, sums + (pitch + 1) * pitch, result);
        if (step > 0)
            send_posterior_back(w, job, step, factor, of_transitions);
    }
    if (of_transitions)
        add_transition_counts(own, w, job, factor, sums);
}

// Writes `value` for each step that counts, unless `has_results`, and 0 for the others.
FORMULA void fill_steps(const crf_work *w, const crf_job *job, int64_t number, bool has_results,
                        real value) {
    for (int64_t t = 0, step = 0; job->emitted.first.data && t < job->steps; t++) {
        bool counts = step < w->count && w->positions[step] == t;
        step += counts;
        FOR_OWN(j, counts && has_results ? 0 : job->rules.classes)
            set_value(frame_of(job->emitted, number, t), j, counts ? value : 0);
    }
}

FORMULA void run_crf_sequence(team *own, crf_work *w, const crf_job *job, int64_t number,
                              real *sums) {
    double loss = !find_steps(w, job, number) ? NAN
                  : w->count                  ? run_crf_forward(own, w, job, number)
                                              : 0;
    if (job->kind == CRF_LOSS && team_leads())
        set_item_loss(job->items, number, loss);
    if (!job->has_backward)
        return;
    real factor = job->kind == CRF_LOSS ? times_item_factor(job->items, number, 1) : 1;
    bool counts = w->count > 0 && factor != 0 && loss < INFINITY;
    bool is_spoilt = (factor != 0 && loss != loss) || (counts && factor != factor);
    bool has_results = counts && !is_spoilt;
    fill_steps(w, job, number, has_results, is_spoilt ? NAN : 0);
    if (has_results)
        run_crf_backward(own, w, job, number, factor, sums);
    else if (is_spoilt && sums)
        fill_reals(sums, rows_in_sums(job) * job->pitch, NAN);
}
