// Viterbi's algorithm for a CRF. It keeps each step's best scores, and no back-pointers: on the way
// back, one tag's best entry is cheap to find again.
#pragma once

#include "math/sequences/crf_model.h"

// Returns false if a score makes the sequence NaN.
FORMULA bool find_best_scores(team *own, const crf_work *w, const crf_job *job, int64_t number) {
    const crf_model model = model_of(job);
    const int64_t pitch = job->pitch;
    const real *x = w->rows + EMISSIONS_ROW * pitch;
    for (int64_t step = 0; step < w->count; step++) {
        if (!(read_emissions(w, job, number, step) < TOO_LARGE_SCORE) ||
            !keeps_going(own, cost_of_step(job)))
            return false;
        real *scores = w->table + step * pitch;
        FOR_OWN_LANES(j, 0, padded_tags(job)) {
            lane best[TAGS_AT_ONCE] = {step ? K(LOG_ZERO) : load(model.start + j), K(LOG_ZERO),
                                       K(LOG_ZERO), K(LOG_ZERO)};
            for (int64_t i = 0, end = step ? padded_tags(job) : 0; i < end; i += TAGS_AT_ONCE) {
                UNROLL
                for (int k = 0; k < TAGS_AT_ONCE; k++)
                    best[k] = at_least(best[k], splat(scores[i + k - pitch]) +
                                                    load(model.scores + (i + k) * pitch + j));
            }
            store(scores + j,
                  at_least(at_least(best[0], best[1]), at_least(best[2], best[3])) + load(x + j));
        }
        team_wait();
    }
    return true;
}

// The lowest tag with the largest sum of its score and its exit, which lie `stride` apart.
FORMULA int64_t best_tag(const crf_job *job, const real *scores, const real *exits, int64_t stride,
                         real *best) {
    int64_t tag = 0;
    real found = LOG_ZERO;
    for (int64_t i = 0; i < job->rules.classes; i++) {
        real score = scores[i] + exits[i * stride];
        tag = score > found ? i : tag;
        found = score > found ? score : found;
    }
    *best = found;
    return tag;
}

FORMULA void decode_sequence(team *own, crf_work *w, const crf_job *job, int64_t number) {
    const crf_model model = model_of(job);
    row_values tags = frame_of(job->best_tags, number, 0);
    FOR_OWN(t, job->steps)
        set_integer(tags, t, job->no_tag);
    real score = find_steps(w, job, number) && find_best_scores(own, w, job, number) ? 0 : NAN;
    if (!team_leads())
        return;
    int64_t tag = 0;
    if (score == 0 && w->count > 0)
        tag = best_tag(job, w->table + (w->count - 1) * job->pitch, model.end, 1, &score);
    set_value(job->best_scores, number, score);
    for (int64_t step = w->count - 1; score > LOG_ZERO && step >= 0; step--) {
        real unused = 0;
        set_integer(tags, w->positions[step], tag);
        if (step > 0)
            tag = best_tag(job, w->table + (step - 1) * job->pitch, model.scores + tag, job->pitch,
                           &unused);
    }
}
