// Forced alignment: the likeliest path through CTC's pairs of states, as ctc_recursion.h has them.
// A state's score is that of the best prefix that ends there. Float64 keeps long sums in order.
//
// There are no back-pointers. The forward pass saves the scores at the start of each segment. On
// the way back a segment's scores are found again, but only for the pairs that can reach the path's
// known state at its end, and the path is read from those.
#pragma once

#include "math/rows/stats.h"
#include "math/sequences/targets.h"

// The scores of the pairs from `first` on, after some frames. Its labels also have one before that.
typedef struct {
    real *blanks, *labels;
    int64_t first;
} path_scores;

typedef struct {
    int64_t segment_frames;
    int64_t pitch, table_pitch; // of a row of all pairs, and of those that a segment can reach
    int64_t *classes;           // of the labels, and then the blank
    real *skip_scores;          // 0 if a path may skip the blank before a label, or else -inf
    real *frame, *is_used;      // for each class
    real *states, *checkpoints, *table;
} alignment_work;

// Without memory, it only counts.
INLINE int64_t lay_out_alignment(alignment_work *w, char *memory, const sequence_job *job,
                                 int64_t frames, int64_t length) {
    const int64_t size = sizeof(real);
    int64_t used = 0;
    w->segment_frames = frames_in_segment(frames, 1, 0);
    w->pitch = round_up(length + 1, LANE_REALS) + 2 * LANE_REALS;
    w->table_pitch = round_up(w->segment_frames + 1, LANE_REALS) + 2 * LANE_REALS;
    w->classes = (int64_t *)take_rows(memory, &used, w->pitch, sizeof(int64_t));
    w->skip_scores = (real *)take_rows(memory, &used, w->pitch, size);
    w->frame = (real *)take_rows(memory, &used, job->classes + LANE_REALS, size);
    w->is_used = (real *)take_rows(memory, &used, job->classes + LANE_REALS, size);
    w->states = (real *)take_rows(memory, &used, 4 * w->pitch, size);
    w->checkpoints = (real *)take_rows(memory, &used, 2 * divide_up(frames, w->segment_frames),
                                       saturated_product(w->pitch, size));
    w->table = (real *)take_rows(memory, &used, 2 * w->segment_frames, w->table_pitch * size);
    return used;
}

// Number `index` of those in `rows`.
FORMULA path_scores scores_in(real *rows, int64_t pitch, int64_t index, int64_t first) {
    real *blanks = rows + 2 * index * pitch + LANE_REALS;
    path_scores scores = {blanks, blanks + pitch, first};
    return scores;
}

FORMULA void copy_scores(path_scores to, path_scores from, int64_t end) {
    FOR_OWN(i, end - to.first + 1) {
        to.blanks[i - 1] = from.blanks[to.first - from.first + i - 1];
        to.labels[i - 1] = from.labels[to.first - from.first + i - 1];
    }
    team_wait();
}

// A softmax's normalizer is the same for all paths, but taking out its maximum saves digits.
// Returns whether the frame has a score that makes its sequence NaN.
FORMULA bool read_frame_scores(const alignment_work *w, const sequence_job *job, int64_t number,
                               int64_t t) {
    read_row(w->frame, frame_of(job->logits, number, t), job->classes);
    lane largest = K(0);
    if (job->use_softmax) {
        row_values stats = frame_of(job->stats, number, t);
        normalizer n = {K(value_at(stats, STAT_MAX)), K(value_at(stats, STAT_REST))};
        largest = larger_log_score(largest, rest_or_nan(n));
        FOR_OWN_LANES(c, 0, job->classes)
            store(w->frame + c, below_max(load(w->frame + c), n.max));
    } else {
        FOR_OWN_LANES(c, 0, job->classes)
            largest = larger_log_score(
                largest, where(greater(load(w->is_used + c), K(0)), load(w->frame + c), K(0)));
    }
    return !(max_in_team(largest) < TOO_LARGE_SCORE);
}

// Takes the pairs from `low` to `high` through the frame that has just been read.
FORMULA void advance_best(const alignment_work *w, int64_t blank, path_scores to, path_scores from,
                          int64_t low, int64_t high) {
    const real *frame = w->frame;
    const real *skip_scores = w->skip_scores;
    const int64_t *classes = w->classes;
    lane blank_score = splat(frame[blank]);
    FOR_OWN_LANES(pair, low, high + 1) {
        int64_t i = pair - from.first;
        lane own_blank = load(from.blanks + i);
        lane label_before = load(from.labels + i - 1);
        lane entering = at_least(own_blank, label_before + load(skip_scores + pair));
        store(to.blanks + i, at_least(own_blank, label_before) + blank_score);
        store(to.labels + i,
              at_least(load(from.labels + i), entering) + gather(frame, classes + pair));
    }
    team_wait();
}

// A state is twice its pair, and one more for the label. Ties stay, or else take the shorter step.
FORMULA int64_t best_state_before(const alignment_work *w, path_scores before, int64_t state) {
    int64_t i = state / 2 - before.first;
    real blank = before.blanks[i];
    real label_before = before.labels[i - 1];
    if (state % 2 == 0)
        return blank >= label_before ? state : state - 1;
    real skipping = label_before + w->skip_scores[state / 2];
    if (before.labels[i] >= blank && before.labels[i] >= skipping)
        return state;
    return blank >= skipping ? state - 1 : state - 2;
}

// Returns the best path's score, and sets its last state.
FORMULA real find_best_score(team *own, const alignment_work *w, const sequence_job *job,
                             target_sequence sequence, int64_t *last_state) {
    int64_t length = sequence.length;
    fill_reals(w->states, 4 * w->pitch, LOG_ZERO);
    if (team_leads())
        scores_in(w->states, w->pitch, 0, 0).blanks[0] = 0;
    for (int64_t t = 0; t < sequence.frames; t++) {
        if (read_frame_scores(w, job, sequence.number, t) ||
            !keeps_going(own, length + job->classes))
            return NAN;
        path_scores from = scores_in(w->states, w->pitch, t % 2, 0);
        if (t % w->segment_frames == 0)
            copy_scores(scores_in(w->checkpoints, w->pitch, t / w->segment_frames, 0), from,
                        length + 1);
        advance_best(w, job->blank, scores_in(w->states, w->pitch, 1 - t % 2, 0), from,
                     larger(length - (sequence.frames - t), 0), smaller(length, t));
    }
    path_scores last = scores_in(w->states, w->pitch, sequence.frames % 2, 0);
    bool ends_on_label = last.labels[length - 1] >= last.blanks[length];
    *last_state = 2 * length - ends_on_label;
    return ends_on_label ? last.labels[length - 1] : last.blanks[length];
}

FORMULA void give_frame(const alignment_work *w, const sequence_job *job, int64_t number, int64_t t,
                        int64_t state, bool is_states_last) {
    int64_t chosen = state % 2 ? w->classes[state / 2] : job->blank;
    double score = value_at(frame_of(job->logits, number, t), chosen);
    if (job->use_softmax) {
        row_values stats = frame_of(job->stats, number, t);
        double max = value_at(stats, STAT_MAX);
        score = (score == max ? 0 : score - max) - log1p(value_at(stats, STAT_REST));
    }
    set_integer(frame_of(job->path, number, t), 0, chosen);
    set_value(frame_of(job->scores, number, t), 0, score);
    if (state % 2 == 0 || state / 2 >= job->span_count)
        return;
    set_integer(frame_of(job->spans, number, state / 2), 0, t);
    if (is_states_last)
        set_integer(frame_of(job->spans, number, state / 2), 1, t + 1);
}

// Every thread of a team follows the path, and one writes it.
FORMULA void follow_path(team *own, const alignment_work *w, const sequence_job *job,
                         target_sequence sequence, int64_t state) {
    int64_t later_state = -1;
    for (int64_t end = sequence.frames; end > 0;) {
        int64_t segment = (end - 1) / w->segment_frames;
        int64_t first = segment * w->segment_frames;
        int64_t goal = state / 2;
        int64_t lowest = larger(goal - (end - first), 0);
        copy_scores(scores_in(w->table, w->table_pitch, 0, lowest),
                    scores_in(w->checkpoints, w->pitch, segment, 0), goal + 1);
        for (int64_t t = first; t + 1 < end; t++) {
            if (!keeps_going(own, w->segment_frames + job->classes))
                return;
            path_scores to = scores_in(w->table, w->table_pitch, t + 1 - first, lowest);
            if (team_leads())
                to.labels[-1] = LOG_ZERO;
            read_frame_scores(w, job, sequence.number, t);
            advance_best(w, job->blank, to, scores_in(w->table, w->table_pitch, t - first, lowest),
                         larger(goal - (end - 1 - t), 0), goal);
        }
        for (; end > first; end--) {
            if (team_leads())
                give_frame(w, job, sequence.number, end - 1, state, state != later_state);
            later_state = state;
            state = best_state_before(
                w, scores_in(w->table, w->table_pitch, end - 1 - first, lowest), state);
        }
        team_wait();
    }
}

FORMULA void read_pairs(const alignment_work *w, const sequence_job *job,
                        target_sequence sequence) {
    fill_reals(w->is_used, job->classes + LANE_REALS, 0);
    FOR_OWN(i, w->pitch)
        w->classes[i] = class_of_pair(job, sequence, i);
    team_wait();
    FOR_OWN(i, w->pitch) {
        w->skip_scores[i] = i > 0 && w->classes[i] != w->classes[i - 1] ? 0 : LOG_ZERO;
        w->is_used[w->classes[i]] = 1;
    }
    team_wait();
}

FORMULA void run_alignment(team *own, const sequence_job *job, target_sequence sequence) {
    alignment_work w = {0};
    int64_t last_state = 0;
    real best = -loss_from_lengths(job, sequence);
    if (needs_recursion(job, sequence)) {
        lay_out_alignment(&w, own->memory, job, sequence.frames, sequence.length);
        read_pairs(&w, job, sequence);
        best = find_best_score(own, &w, job, sequence, &last_state);
    }
    bool has_path = needs_recursion(job, sequence) && best > LOG_ZERO;
    int64_t given = has_path ? sequence.frames : 0;
    FOR_OWN(i, job->frames - given) {
        set_integer(frame_of(job->path, sequence.number, given + i), 0, -1);
        set_value(frame_of(job->scores, sequence.number, given + i), 0,
                  given + i < sequence.frames ? best : 0);
    }
    FOR_OWN(i, 2 * job->span_count)
        set_integer(frame_of(job->spans, sequence.number, i / 2), i % 2, -1);
    team_wait();
    if (has_path)
        follow_path(own, &w, job, sequence, last_state);
}
