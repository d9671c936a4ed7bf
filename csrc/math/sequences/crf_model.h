// A CRF's parameters as its recurrences take them, and what those share of a sequence.
#pragma once

#include "core/crf_job.h"
#include "math/exp.h"
#include "math/items.h"
#include "math/sequences/team.h"

// Past the last tag, a score is -inf and a probability 0. But for decoding, each parameter's scores
// are less their maximum, which all paths share.
typedef struct {
    real *scores;           // [to][from], or for decoding [from][to]
    real *odds, *odds_back; // e^(score - best entry) as [from][to], and as [to][from]
    real *best_entry;       // the largest score of a step into each tag
    real *start, *end;
    real *largest; // of all the scores as they are given
} crf_model;

INLINE crf_model model_of(const crf_job *job) {
    int64_t pitch = job->pitch;
    real *vectors = job->model + MODEL_MATRICES * pitch * pitch;
    crf_model model = {job->model,
                       job->model + pitch * pitch,
                       job->model + 2 * pitch * pitch,
                       vectors,
                       vectors + pitch,
                       vectors + 2 * pitch,
                       vectors + 3 * pitch};
    return model;
}

// Loops take this many tags at once, and so run to a multiple of it.
enum { TAGS_AT_ONCE = 4 };
INLINE int64_t padded_tags(const crf_job *job) {
    return round_up(job->rules.classes, TAGS_AT_ONCE);
}

FORMULA real largest_in(const crf_job *job, const real *row) {
    lane max = K(LOG_ZERO);
    FOR_OWN_LANES(j, 0, padded_tags(job))
        max = larger_log_score(max, load(row + j));
    return max_in_team(max);
}

// Something to take from scores, which leaves -inf as it is.
FORMULA real finite_or_zero(real max) { return max > LOG_ZERO ? max : 0; }

FORMULA void subtract_from(const crf_job *job, real *row, real amount) {
    FOR_OWN_LANES(j, 0, padded_tags(job))
        store(row + j, load(row + j) - splat(amount));
    team_wait();
}

// Returns their maximum.
FORMULA real read_parameter(team *own, const crf_job *job, int which, real *to, int64_t rows) {
    real max = LOG_ZERO;
    for (int64_t row = 0; row < rows && keeps_going(own, 5 * job->pitch); row++) {
        real *scores = to + row * job->pitch;
        if (job->parameters[which].first.data)
            read_row(scores, frame_of(job->parameters[which], 0, row), job->rules.classes);
        else
            fill_reals(scores, job->rules.classes, 0);
        max = fmax(max, largest_in(job, scores));
    }
    for (int64_t row = 0; job->kind != CRF_DECODING && row < rows && keeps_going(own, job->pitch);
         row++)
        subtract_from(job, to + row * job->pitch, finite_or_zero(max));
    return max;
}

FORMULA void transpose_square(team *own, const crf_job *job, real *to, const real *from) {
    int64_t pitch = job->pitch;
    for (int64_t row = 0; row < pitch && keeps_going(own, 10 * pitch); row++)
        FOR_OWN(column, pitch)
            to[row * pitch + column] = from[column * pitch + row];
    team_wait();
}

FORMULA void prepare_model(team *own, const crf_job *job) {
    crf_model model = model_of(job);
    int64_t pitch = job->pitch;
    for (int64_t row = 0; row < rows_in_model(job) && keeps_going(own, 5 * pitch); row++)
        fill_reals(job->model + row * pitch, pitch, LOG_ZERO);
    real *given = job->kind == CRF_DECODING ? model.scores : model.odds;
    real max = read_parameter(own, job, TRANSITIONS, given, job->rules.classes);
    max = fmax(max, read_parameter(own, job, START, model.start, 1));
    max = fmax(max, read_parameter(own, job, END, model.end, 1));
    if (team_leads())
        *model.largest = max;
    if (job->kind == CRF_DECODING)
        return;
    transpose_square(own, job, model.scores, given);
    for (int64_t to = 0; to < pitch && keeps_going(own, 5 * pitch); to++) {
        const real *entries = model.scores + to * pitch;
        real best = largest_in(job, entries);
        if (team_leads())
            model.best_entry[to] = best;
        FOR_OWN_LANES(from, 0, pitch)
            store(model.odds_back + to * pitch + from,
                  exp_nonpositive(load(entries + from) - splat(finite_or_zero(best))));
    }
    team_wait();
    transpose_square(own, job, model.odds, model.odds_back);
}

enum { EMISSIONS_ROW, VECTOR_ROW, RESULT_ROW, POSTERIOR_ROW, EARLIER_ROW, CRF_ROWS };

typedef struct {
    int64_t count;             // of the steps that are not taken out
    int64_t *positions, *tags; // of those
    real *rows;
    // For each step, or else for the last two: its scores and, but for decoding, what enters them.
    real *table;
} crf_work;

// Without memory, it only counts.
INLINE int64_t lay_out_crf(crf_work *w, char *memory, const crf_job *job) {
    int64_t used = 0;
    int64_t row_bytes = job->pitch * (int64_t)sizeof(real);
    int64_t table_rows =
        job->kind == CRF_DECODING ? job->steps : 2 * (job->has_backward ? job->steps : 2);
    w->positions = (int64_t *)take_rows(memory, &used, job->steps, sizeof(int64_t));
    w->tags = (int64_t *)take_rows(memory, &used, job->steps, sizeof(int64_t));
    w->rows = (real *)take_rows(memory, &used, CRF_ROWS, row_bytes);
    w->table = (real *)take_rows(memory, &used, table_rows, row_bytes);
    return used;
}

// A step's tag, or 0 in a job without tags. It is IGNORED_LABEL if the step is taken out, and
// BAD_LABEL also for a mask that is neither 0 nor 1.
FORMULA int64_t tag_of_step(const crf_job *job, int64_t number, int64_t t) {
    double mask_value = job->mask.first.data ? value_at(frame_of(job->mask, number, 0), t) : 1;
    if (mask_value != 1)
        return mask_value == 0 ? IGNORED_LABEL : BAD_LABEL;
    return job->tags.first.data ? label_at(frame_of(job->tags, number, 0), t, job->rules) : 0;
}

// Returns false if the sequence has a step, and a bad tag or parameter.
FORMULA bool find_steps(crf_work *w, const crf_job *job, int64_t number) {
    bool is_sound = *model_of(job).largest < TOO_LARGE_SCORE;
    w->count = 0;
    for (int64_t t = 0; t < job->steps; t++) {
        int64_t tag = tag_of_step(job, number, t);
        if (team_leads()) {
            w->positions[w->count] = t;
            w->tags[w->count] = tag;
        }
        w->count += tag != IGNORED_LABEL;
        is_sound &= tag != BAD_LABEL;
    }
    fill_reals(w->rows + EMISSIONS_ROW * job->pitch, job->pitch, LOG_ZERO);
    return is_sound || w->count == 0;
}

// Returns their maximum.
FORMULA real read_emissions(const crf_work *w, const crf_job *job, int64_t number, int64_t step) {
    real *x = w->rows + EMISSIONS_ROW * job->pitch;
    read_row(x, frame_of(job->emissions, number, w->positions[step]), job->rules.classes);
    return largest_in(job, x);
}

FORMULA int64_t cost_of_step(const crf_job *job) { return 100 + job->pitch * job->pitch; }
