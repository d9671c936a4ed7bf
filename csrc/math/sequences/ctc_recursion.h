// The CTC recursion. A target of S labels has S + 1 pairs of states: pair i is the blank before
// label i, and that label. Each lane has one pair. In a frame, a path stays in its state, moves to
// the next, or skips the blank between two different labels.
//
// The forward pass finds the probability of all path prefixes that end in each state, and notes
// what share of it has just entered the state. The backward pass sends the posterior, the
// probability that the whole path is in a state, back along those shares. It needs no logits.
#pragma once

#include "math/sequences/extended.h"

// A mantissa changes by a factor of at most 9 in a frame, so it need not be normalised in each.
enum { FRAMES_PER_NORMALIZATION = 16 };

typedef struct {
    extended blank, label;
} state_pair;

// Of each state's probability, the part that has come from an earlier state in this frame.
typedef struct {
    lane blank, label;
} entry_shares;

FORMULA state_pair step_forward(state_pair own, extended label_before, mask may_skip,
                                extended blank_score, extended label_score, int64_t frame,
                                entry_shares *shares) {
    extended into_blank = add_extended(own.blank, label_before, &shares->blank);
    extended entering = {where(may_skip, into_blank.mantissa, own.blank.mantissa),
                         where(may_skip, into_blank.exponent, own.blank.exponent)};
    extended into_label = add_extended(own.label, entering, &shares->label);
    state_pair next = {multiply_extended(into_blank, blank_score),
                       multiply_extended(into_label, label_score)};
    if (frame % FRAMES_PER_NORMALIZATION == 0) {
        next.blank = normalized(next.blank);
        next.label = normalized(next.label);
    }
    return next;
}

// Where a pair's posterior was one frame earlier. The last part belongs to the pair before.
typedef struct {
    lane blank, label, label_before;
} posterior_parts;

FORMULA posterior_parts step_backward(lane blank, lane label, mask may_skip, entry_shares shares) {
    lane entering = label * shares.label;
    lane into_blank = add_where(may_skip, blank, entering);
    lane label_before = into_blank * shares.blank;
    posterior_parts earlier = {add_where(negated(may_skip), into_blank - label_before, entering),
                               label - entering, label_before};
    return earlier;
}
