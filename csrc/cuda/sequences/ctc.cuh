// The CTC recursion over one sequence, by one block. A thread takes every blockDim-th pair of
// states.
#pragma once

#include "cuda/sequences/blocks.cuh"

#include "math/sequences/ctc_loss.h"

namespace {

// What a frame reads of the pair before or after is kept twice, for odd and for even frames, so
// that a frame needs one barrier.
enum { BLANKS = 0, LABELS = 2, AT_BLANK = 6, AT_LABEL, AT_LABEL_BEFORE, PAIR_ROWS = 10 };
enum { CHECKPOINT_ROWS = 4, NO_LATER_LABEL = -1 };

// A block's working memory. All but `maxima` are rows with a value for each pair.
struct sequence_memory {
    int64_t *classes;     // of the labels, and then the blank
    int64_t *later_label; // the next of the same class
    bool *is_first;       // of its class
    real *pairs, *checkpoints, *table;
    real *maxima;
    int64_t pitch, segment_frames;
};

struct sequence_work : sequence_memory {
    const sequence_job &job;
    target_sequence sequence;

    METHOD real &at(int64_t row, int64_t pair) const { return pairs[row * pitch + pair]; }
    METHOD extended state(int row, int64_t pair) const {
        return {at(row, pair), at(row + 1, pair)};
    }
    METHOD void set_state(int row, int64_t pair, extended value) const {
        at(row, pair) = value.mantissa;
        at(row + 1, pair) = value.exponent;
    }
    METHOD bool may_skip(int64_t pair) const {
        return pair > 0 && classes[pair] != classes[pair - 1];
    }
    METHOD row_values logits(int64_t t) const { return frame_of(job.logits, sequence.number, t); }
    METHOD real stat(int64_t t, int which) const {
        return value_at(frame_of(job.stats, sequence.number, t), which);
    }
};

DEVICE int labels_before(int64_t t) { return LABELS + 2 * (int)(t & 1); }

DEVICE extended label_before(const sequence_work &w, int64_t t, int64_t pair) {
    return pair > 0 ? w.state(labels_before(t), pair - 1) : extended{1, EXPONENT_OF_ZERO};
}

DEVICE void read_labels(const sequence_work &w) {
    FOR_OWN(i, w.sequence.length + 1) {
        w.classes[i] = class_of_pair(&w.job, w.sequence, i);
        w.is_first[i] = true;
    }
    __syncthreads();
}

// Chains the labels of each class, so that one thread can add up their posterior in order.
DEVICE void link_labels(const sequence_work &w) {
    int64_t length = w.sequence.length;
    FOR_OWN(i, length) {
        int64_t later = i + 1;
        while (later < length && w.classes[later] != w.classes[i])
            later++;
        w.later_label[i] = later < length ? later : (int64_t)NO_LATER_LABEL;
        if (later < length)
            w.is_first[later] = false;
    }
}

struct frame_terms {
    total sum;
};

DEVICE frame_terms merged(frame_terms a, frame_terms b) {
    total_merge(&a.sum, &b.sum);
    return a;
}

OUT_OF_LINE frame_terms with_term(frame_terms terms, real term) {
    total_add(&terms.sum, term);
    return terms;
}

DEVICE total sum_frame_terms(const sequence_work &w) {
    frame_terms own = {};
    FOR_OWN(t, w.sequence.frames) {
        real max = w.job.use_softmax ? w.stat(t, STAT_MAX) : -REAL_MAX;
        for (int64_t i = 0; !w.job.use_softmax && i <= w.sequence.length; i++)
            max = larger_log_score(max, value_at(w.logits(t), w.classes[i]));
        w.maxima[t] = capped_maximum(max, w.job.use_softmax);
        real exp_sum = w.job.use_softmax ? w.stat(t, STAT_REST) : 0;
        own = with_term(own, frame_term(w.job.use_softmax, max, exp_sum));
    }
    return reduce_block(own).sum;
}

// The forward pass

DEVICE void advance(const sequence_work &w, int64_t first, int64_t end, bool fills_table) {
    real *shares = w.table;
    for (int64_t t = first; t < end; t++, shares += fills_table ? 2 * w.pitch : 0) {
        row_values x = w.logits(t);
        FOR_OWN(i, w.sequence.length + 1) {
            entry_shares entered;
            state_pair own = step_forward(
                {w.state(BLANKS, i), w.state(labels_before(t), i)}, label_before(w, t, i),
                w.may_skip(i), class_score(value_at(x, w.job.blank), w.maxima[t]),
                class_score(value_at(x, w.classes[i]), w.maxima[t]), t, &entered);
            w.set_state(BLANKS, i, own.blank);
            w.set_state(labels_before(t + 1), i, own.label);
            if (fills_table) {
                shares[i] = entered.blank;
                shares[w.pitch + i] = entered.label;
            }
        }
        __syncthreads();
    }
}

DEVICE void copy_states(const sequence_work &w, int64_t segment, bool saves) {
    real *checkpoint = w.checkpoints + segment * CHECKPOINT_ROWS * w.pitch;
    FOR_OWN(i, w.sequence.length + 1) {
        for (int k = 0; k < CHECKPOINT_ROWS; k++) {
            real &state =
                w.at((k < 2 ? BLANKS : labels_before(segment * w.segment_frames)) + k % 2, i);
            real &saved = checkpoint[k * w.pitch + i];
            (saves ? saved : state) = saves ? state : saved;
        }
    }
    __syncthreads();
}

DEVICE int64_t last_segment(const sequence_work &w) {
    return w.job.emits ? (w.sequence.frames - 1) / w.segment_frames : 0;
}

// Leaves the last segment's shares in the table, and returns the probability of all paths.
DEVICE extended run_forward(const sequence_work &w, real *share_of_last_label) {
    FOR_OWN(i, w.sequence.length + 1) {
        w.set_state(BLANKS, i, {1, i == 0 ? 0 : EXPONENT_OF_ZERO});
        w.set_state(labels_before(0), i, {1, EXPONENT_OF_ZERO});
    }
    __syncthreads();
    for (int64_t segment = 0, last = last_segment(w); segment <= last; segment++) {
        int64_t first = segment * w.segment_frames;
        if (segment < last)
            copy_states(w, segment, true);
        advance(w, first, segment < last ? first + w.segment_frames : w.sequence.frames,
                w.job.emits && segment == last);
    }
    return add_extended(w.state(BLANKS, w.sequence.length),
                        label_before(w, w.sequence.frames, w.sequence.length), share_of_last_label);
}

// The backward pass

// Each frame's posterior replaces its shares in the table.
DEVICE void propagate_posterior(const sequence_work &w, int64_t first, int64_t end) {
    for (int64_t t = end - 1; t >= first; t--) {
        real *row = w.table + (t - first) * 2 * w.pitch;
        FOR_OWN(i, w.sequence.length + 1) {
            real blank = w.at(AT_BLANK, i);
            real label = w.at(AT_LABEL, i);
            if (i < w.sequence.length)
                label += w.at(AT_LABEL_BEFORE + ((t + 1) & 1), i + 1);
            posterior_parts earlier =
                step_backward(blank, label, w.may_skip(i), {row[i], row[w.pitch + i]});
            w.at(AT_BLANK, i) = earlier.blank;
            w.at(AT_LABEL, i) = earlier.label;
            w.at(AT_LABEL_BEFORE + (t & 1), i) = earlier.label_before;
            row[i] = blank;
            row[w.pitch + i] = label;
        }
        __syncthreads();
    }
}

struct posterior_sums {
    real blanks, labels;
};

DEVICE posterior_sums merged(posterior_sums a, posterior_sums b) {
    return {a.blanks + b.blanks, a.labels + b.labels};
}

// By one warp. The target's classes are worked out first and written last, as the gradient may lie
// over the logits, and a 16-bit one must be rounded once.
DEVICE void emit_frame(const sequence_work &w, int64_t t, real *posterior, real scale) {
    int64_t length = w.sequence.length;
    int own = (int)threadIdx.x % WARP;
    const real *at_labels = posterior + w.pitch;
    posterior_sums sums = {};
    for (int64_t i = own; i <= length; i += WARP)
        sums = merged(sums, {posterior[i], at_labels[i]});
    sums = reduce_lanes(sums, WARP);
    real factor = posterior_factor(scale, sums.blanks, sums.labels);
    real exp_sum = w.job.use_softmax ? w.stat(t, STAT_REST) : 0;
    real max = w.maxima[t];
    row_values x = w.logits(t);
    row_values grad = frame_of(w.job.grad, w.sequence.number, t);
    auto probability = [&](int64_t c) {
        return w.job.use_softmax ? scaled_probability(value_at(x, c), max, exp_sum, scale) : 0;
    };
    for (int64_t i = own; i <= length; i += WARP) {
        if (!w.is_first[i])
            continue;
        real occupancy = i == length ? sums.blanks : 0;
        for (int64_t same = i; i < length && same != NO_LATER_LABEL; same = w.later_label[same])
            occupancy += at_labels[same];
        posterior[i] = probability(w.classes[i]) - factor * occupancy;
    }
    __syncwarp();
    for (int64_t c = own; c < w.job.classes; c += WARP)
        set_value(grad, c, probability(c));
    __syncwarp();
    for (int64_t i = own; i <= length; i += WARP)
        if (w.is_first[i])
            set_value(grad, w.classes[i], posterior[i]);
}

DEVICE void run_backward(const sequence_work &w, real share_of_last_label, real scale) {
    int64_t length = w.sequence.length;
    link_labels(w);
    FOR_OWN(i, length + 1) {
        w.at(AT_BLANK, i) = i == length ? 1 - share_of_last_label : 0;
        w.at(AT_LABEL, i) = 0;
        w.at(AT_LABEL_BEFORE + (w.sequence.frames & 1), i) = i == length ? share_of_last_label : 0;
    }
    __syncthreads();
    for (int64_t last = last_segment(w), segment = last; segment >= 0; segment--) {
        int64_t first = segment * w.segment_frames;
        int64_t end = smaller(first + w.segment_frames, w.sequence.frames);
        if (segment < last) {
            copy_states(w, segment, false); // its barrier also ends the last segment's emitting
            advance(w, first, end, true);
        }
        propagate_posterior(w, first, end);
        for (int64_t t = first + threadIdx.x / WARP; t < end; t += blockDim.x / WARP)
            emit_frame(w, t, w.table + (t - first) * 2 * w.pitch, scale);
    }
}

// Gives the loss and, if that is finite, writes `scale` times the gradient of the sequence's
// frames. Returns false, with nothing written, if it needs float64.
DEVICE bool run_recursion(const sequence_work &w, real scale, double *loss) {
    if (has_too_many_frames(w.sequence.frames))
        return false;
    read_labels(w);
    total terms = sum_frame_terms(w);
    *loss = NAN;
    if (has_nan_term(terms))
        return true;
    real share_of_last_label;
    extended all = run_forward(w, &share_of_last_label);
    if (is_out_of_range(all.exponent, terms))
        return false;
    *loss = sequence_loss(terms, all.mantissa, all.exponent, w.job.use_softmax, w.job.compute);
    if (w.job.emits && *loss < INFINITY)
        run_backward(w, share_of_last_label, scale);
    return true;
}

} // namespace
