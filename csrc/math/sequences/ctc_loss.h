// From the recursion to a sequence's loss and gradient. Scores are relative to their frame's
// maximum, and each frame adds a term to the loss that makes up for that.
#pragma once

#include "math/sequences/ctc_recursion.h"
#include "math/sequences/targets.h"

// Without a softmax, the maximum is over the classes that the target uses, and starts as -REAL_MAX.
// A log-score that no path can use may be huge, and would swallow the others' digits.
#define LARGEST_MAXIMUM 0x1p20
FORMULA lane capped_maximum(lane max, bool use_softmax) {
    return use_softmax ? max : at_most(max, K(LARGEST_MAXIMUM));
}

// What a frame adds to the loss, given its maximum before the cap. A NaN term makes the sequence
// NaN. In float32 a capped frame gives an infinite one, for which the sequence is done in float64.
FORMULA lane frame_term(bool use_softmax, lane max, lane exp_sum) {
    normalizer n = {max, exp_sum};
    if (use_softmax)
        return log_one_plus(rest_or_nan(n));
    lane term =
        where(less(max, K(LARGEST_MAXIMUM)), -max, K(BY_PRECISION(INFINITY, -LARGEST_MAXIMUM)));
    return where(less(max, K(TOO_LARGE_SCORE)), term, K(NAN));
}

FORMULA bool has_nan_term(total terms) { return terms.shrunk.sum != terms.shrunk.sum; }

FORMULA bool has_infinite_term(total terms) { return terms.shrunk.sum != 0; } // of float32 terms

// Two kinds of float32 sequence are done in float64. Over many frames that are alike, rounding
// errors do not average out, and each can add 2e-8 to the gradient's error.
enum { MOST_FLOAT32_FRAMES = 4096 };
FORMULA bool has_too_many_frames(int64_t frames) {
    return REAL_BITS == 32 && frames > MOST_FLOAT32_FRAMES;
}

// And a float32 score is accurate only down to this exponent. A path that matters is never much
// less likely than the whole target. One that looks impossible may only have overflowed.
FORMULA bool is_out_of_range(real exponent, total terms) {
    return REAL_BITS == 32 && (exponent < -0x1p20F || has_infinite_term(terms));
}

// The gradient is the class's probability, less the posterior of its states. This is the first
// part.
FORMULA lane scaled_probability(lane x, lane max, lane exp_sum, lane scale) {
    return (scale * top_probability(exp_sum)) * exp_of_rounded(below_max(x, max));
}

// The second part is the posterior times this. Its sum is 1 but for rounding errors, which would
// add up over the frames.
FORMULA real posterior_factor(real scale, real blanks, real labels) {
    return scale / (blanks + labels);
}
