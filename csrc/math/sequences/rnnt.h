// The RNN-T lattice. Node (t, u) has read t frames and given u labels. Its blank arc leads to
// (t + 1, u) and its label arc to (t, u + 1), and a path ends with the last node's blank. The nodes
// of an anti-diagonal need only the one before, so a lane has one of them.
//
// As in CTC, the forward pass notes what share of each node's probability has come by the label
// arc, and the backward pass sends the posterior back along those shares. A node's gradient is its
// posterior times its softmax, less each arc's posterior at that arc's class. A row job writes the
// first part, and patch_rnnt_gradient the two classes that differ.
#pragma once

#include "math/sequences/extended.h"
#include "math/sequences/targets.h"

// The tables have a value for each node. The first line is what the forward pass reads, and the
// second what it writes over that. The backward pass then writes core/sequence_job.h's node
// results.
enum { BLANK_SCORE, LABEL_SCORE, NODE_MAX, NODE_REST, RNNT_TABLES };
enum { BLANK_PROBABILITY, LABEL_PROBABILITY, LABEL_SHARE };

// What flows along the arcs between two diagonals: a mantissa and an exponent, or a posterior.
enum { BY_BLANK = 0, BY_LABEL = 2, FLOW_ROWS = 4 };

typedef struct {
    // Diagonal d is row d % rows of a table, so that a long target needs no more than T U of
    // memory.
    int64_t rows, pitch;
    int64_t *classes;
    real *flows; // for even and for odd diagonals
    real *tables;
} rnnt_work;

// Without memory, it only counts.
INLINE int64_t lay_out_rnnt(rnnt_work *w, char *memory, int64_t frames, int64_t length) {
    int64_t used = 0;
    w->rows = frames + LANE_REALS; // a diagonal's last lanes must not reach another's nodes
    w->pitch = round_up(length + 1, LANE_REALS) + LANE_REALS + 1;
    int64_t row_bytes = saturated_product(w->pitch, sizeof(real));
    w->classes = (int64_t *)take_rows(memory, &used, w->pitch, sizeof(int64_t));
    w->flows = (real *)take_rows(memory, &used, 2 * FLOW_ROWS, row_bytes);
    w->tables = (real *)take_rows(memory, &used, RNNT_TABLES * w->rows, row_bytes);
    return used;
}

// A row of the first table. The others follow it.
FORMULA real *diagonal_in(const rnnt_work *w, int64_t row) {
    return w->tables + row * RNNT_TABLES * w->pitch;
}

FORMULA int64_t next_row(const rnnt_work *w, int64_t row) {
    return row + 1 < w->rows ? row + 1 : 0;
}

// Those that enter a diagonal. Each row has a spare value before its first.
FORMULA real *flows_into(const rnnt_work *w, int64_t diagonal) {
    return w->flows + diagonal % 2 * FLOW_ROWS * w->pitch + 1;
}

// Returns whether a score makes the sequence NaN.
FORMULA bool read_arc_scores(team *own, const rnnt_work *w, const sequence_job *job,
                             target_sequence sequence) {
    const int64_t pitch = w->pitch;
    FOR_OWN(u, sequence.length + 1)
        w->classes[u] = class_of_pair(job, sequence, u);
    FOR_OWN(row, w->rows) {
        if (keeps_going(own, pitch))
            memset(diagonal_in(w, row), 0, (size_t)(RNNT_TABLES * pitch) * sizeof(real));
    }
    team_wait();
    bool is_sound = true;
    FOR_OWN(t, sequence.frames) {
        if (!keeps_going(own, 20 * sequence.length))
            return true;
        for (int64_t u = 0, row = t; u <= sequence.length; u++, row = next_row(w, row)) {
            real *node = diagonal_in(w, row) + u;
            row_values x = node_of(job->logits, sequence.number, t, u);
            real blank = node[BLANK_SCORE * pitch] = value_at(x, job->blank);
            real label = node[LABEL_SCORE * pitch] = value_at(x, w->classes[u]);
            if (!job->use_softmax) {
                is_sound &= blank < TOO_LARGE_SCORE && label < TOO_LARGE_SCORE;
                continue;
            }
            row_values stats = node_of(job->stats, sequence.number, t, u);
            real max = node[NODE_MAX * pitch] = value_at(stats, STAT_MAX);
            real rest = node[NODE_REST * pitch] = value_at(stats, STAT_REST);
            is_sound &= max == INFINITY ? rest == 0 : max > LOG_ZERO && rest >= 0;
        }
    }
    return least_in_team(is_sound) == 0;
}

FORMULA double sweep_forward(team *own, const rnnt_work *w, const sequence_job *job,
                             target_sequence sequence) {
    const int64_t pitch = w->pitch;
    FOR_OWN(i, 2 * FLOW_ROWS * pitch)
        w->flows[i] = i / pitch % 2 ? EXPONENT_OF_ZERO : 1;
    team_wait();
    if (team_leads())
        flows_into(w, 0)[(BY_BLANK + 1) * pitch] = 0;
    team_wait();
    int64_t diagonals = sequence.frames + sequence.length;
    for (int64_t d = 0, row = 0; d < diagonals; d++, row = next_row(w, row)) {
        if (!keeps_going(own, 10 * sequence.length))
            return NAN;
        const real *in = flows_into(w, d);
        real *out = flows_into(w, d + 1);
        FOR_OWN_LANES(u, larger(d - sequence.frames + 1, 0), smaller(sequence.length, d) + 1) {
            real *node = diagonal_in(w, row) + u;
            lane share;
            extended here =
                add_extended(load_extended(in + BY_BLANK * pitch + u, pitch),
                             load_extended(in + BY_LABEL * pitch + u - 1, pitch), &share);
            if (d % 8 == 0) // an arc divides a mantissa by less than twice the number of classes
                here = normalized(here);
            lane max = load(node + NODE_MAX * pitch);
            lane inverse = top_probability(load(node + NODE_REST * pitch));
            UNROLL
            for (int arc = 0; arc < 2; arc++) {
                extended score = class_score(load(node + (BLANK_SCORE + arc) * pitch), max);
                score.mantissa *= inverse;
                store_extended(out + (arc ? BY_LABEL : BY_BLANK) * pitch + u, pitch,
                               multiply_extended(here, score));
                store(node + (BLANK_PROBABILITY + arc) * pitch,
                      job->use_softmax ? mantissa_at(score, K(0)) : K(0));
            }
            store(node + LABEL_SHARE * pitch, share);
        }
        team_wait();
    }
    const real *all = flows_into(w, diagonals) + BY_BLANK * pitch + sequence.length;
    total no_terms = {{0, 0}, {0, 0}};
    double loss = sequence_loss(no_terms, all[0], all[pitch], job->use_softmax, job->compute);
    team_wait();
    return loss;
}

FORMULA void sweep_backward(team *own, const rnnt_work *w, const sequence_job *job,
                            target_sequence sequence, real scale) {
    const int64_t pitch = w->pitch;
    int64_t diagonals = sequence.frames + sequence.length;
    fill_reals(w->flows, 2 * FLOW_ROWS * pitch, 0);
    if (team_leads())
        flows_into(w, diagonals)[BY_BLANK * pitch + sequence.length] = 1;
    team_wait();
    for (int64_t d = diagonals - 1; d >= 0 && keeps_going(own, 2 * sequence.length); d--) {
        const real *out = flows_into(w, d + 1);
        real *in = flows_into(w, d);
        real *nodes = diagonal_in(w, d % w->rows);
        FOR_OWN_LANES(u, larger(d - sequence.frames + 1, 0), smaller(sequence.length, d) + 1) {
            real *node = nodes + u;
            lane blank = load(out + BY_BLANK * pitch + u);
            lane label = load(out + BY_LABEL * pitch + u);
            lane by_label = (blank + label) * load(node + LABEL_SHARE * pitch);
            store(in + BY_BLANK * pitch + u, (blank + label) - by_label);
            store(in + BY_LABEL * pitch + u - 1, by_label);
            blank *= splat(scale);
            label *= K(scale * (1 + job->fastemit));
            lane both_arcs = blank + label;
            store(node + BLANK_GRADIENT * pitch,
                  mul_add(both_arcs, load(node + BLANK_PROBABILITY * pitch), -blank));
            store(node + LABEL_GRADIENT * pitch,
                  mul_add(both_arcs, load(node + LABEL_PROBABILITY * pitch), -label));
            store(node + SOFTMAX_FACTOR * pitch, job->use_softmax ? both_arcs : K(0));
        }
        team_wait();
    }
}

// Leaves the first three tables' values in each node's statistics. Without `w`, they are all
// `value`.
FORMULA void give_node_results(team *own, const rnnt_work *w, const sequence_job *job,
                               target_sequence sequence, real value) {
    int64_t length = sequence.fault == NO_POSITION ? sequence.length : job->target_width;
    FOR_OWN(t, job->frames) {
        if (!keeps_going(own, 5 * job->target_width))
            return;
        for (int64_t u = 0, row = t; u <= job->target_width; u++) {
            bool is_used = t < sequence.frames && u <= length;
            row_values stats = node_of(job->stats, sequence.number, t, u);
            UNROLL
            for (int k = 0; k <= SOFTMAX_FACTOR; k++)
                set_value(stats, k,
                          !is_used ? 0
                          : w      ? diagonal_in(w, row)[k * w->pitch + u]
                                   : value);
            row = w ? next_row(w, row) : 0;
        }
    }
}

FORMULA double run_rnnt(team *own, const sequence_job *job, target_sequence sequence, real scale) {
    rnnt_work w = {0};
    double loss = loss_from_lengths(job, sequence);
    bool has_paths = needs_recursion(job, sequence);
    if (has_paths) {
        lay_out_rnnt(&w, own->memory, sequence.frames, sequence.length);
        loss =
            read_arc_scores(own, &w, job, sequence) ? NAN : sweep_forward(own, &w, job, sequence);
        has_paths = loss < INFINITY;
    }
    if (job->emits && has_paths) {
        sweep_backward(own, &w, job, sequence, scale);
        give_node_results(own, &w, job, sequence, 0);
    } else if (job->emits) {
        give_node_results(own, NULL, job, sequence,
                          gradient_without_paths(loss, upstream_of(job, sequence)));
    }
    return loss;
}

FORMULA void patch_rnnt_gradient(team *own, const sequence_job *job, target_sequence sequence) {
    for (int64_t t = 0; needs_recursion(job, sequence) && t < sequence.frames; t++) {
        if (!keeps_going(own, 20 * sequence.length))
            return;
        FOR_OWN(u, sequence.length + 1) {
            row_values stats = node_of(job->stats, sequence.number, t, u);
            row_values grad = node_of(job->grad, sequence.number, t, u);
            set_value(grad, class_of_pair(job, sequence, u), value_at(stats, LABEL_GRADIENT));
            set_value(grad, job->blank,
                      value_at(stats, BLANK_GRADIENT)); // the last node has no label
        }
    }
}
