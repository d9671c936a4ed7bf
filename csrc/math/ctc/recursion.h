// The CTC recursion. A target of S labels has S + 1 pairs of states: pair i is the blank before
// label i, and that label. Each lane has one pair. In a frame, a path stays in its state, moves to
// the next, or skips the blank between two different labels.
//
// The forward pass finds the probability of all path prefixes that end in each state, and notes
// what share of it has just entered the state. The backward pass sends the posterior, the
// probability that the whole path is in a state, back along those shares. It needs no logits.
#pragma once

#include "math/rows/softmax.h"

// mantissa 2^exponent. Each state has an exponent of its own, since the prefixes that can still
// finish may be e^-6000 of the likeliest. The mantissa is positive even for a probability of 0, so
// that a share is never 0 / 0.
typedef struct {
    lane mantissa, exponent;
} extended;

#define EXPONENT_OF_ZERO (-REAL_MAX)
// A float64 exponent is stored halved, or it would overflow before the loss does.
#define EXPONENT_UNIT BY_PRECISION(1, 2)

// A mantissa changes by a factor of at most 9 in a frame, so it need not be normalised in each.
enum { FRAMES_PER_NORMALIZATION = 16 };

FORMULA extended normalized(extended a) {
    lane k;
    extended result = {split_normal(a.mantissa, &k), a.exponent};
    result.exponent += k * K(1.0 / EXPONENT_UNIT);
    return result;
}

FORMULA lane mantissa_at(extended a, lane exponent) {
    return scale_down(a.mantissa, (a.exponent - exponent) * K(EXPONENT_UNIT));
}

FORMULA extended add_extended(extended a, extended b, lane *share_of_b) {
    lane exponent = at_least(a.exponent, b.exponent);
    lane term = mantissa_at(b, exponent);
    extended sum = {mantissa_at(a, exponent) + term, exponent};
    *share_of_b = finite_quotient(term, sum.mantissa);
    return sum;
}

FORMULA extended multiply_extended(extended a, extended b) {
    extended product = {a.mantissa * b.mantissa,
                        at_least(a.exponent + b.exponent, K(EXPONENT_OF_ZERO))};
    return product;
}

// e^(x - max), a class's score in a frame. The rounding error of the difference is put back, as it
// would change the odds between two unlikely paths.
FORMULA extended class_score(lane x, lane max) {
    lane gap = below_max(x, max);
    lane rounded_max = x - gap;
    lane error = (x - (gap + rounded_max)) + (rounded_max - max);
    lane shift = K(ROUNDING_SHIFT / EXPONENT_UNIT);
    lane exponent = mul_add(gap, K(LOG2_E / EXPONENT_UNIT), shift) - shift;
    lane r = minus_ln2_times_any(gap, exponent * K(EXPONENT_UNIT)) + error;
    // Beside an exponent that is huge or infinite, r has no digits left, and does not matter.
    extended score = {exp_reduced(where(less(magnitude(r), K(1)), r, K(0))), exponent};
    return score;
}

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
