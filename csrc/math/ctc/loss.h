// From the recursion to a sequence's loss and gradient. Scores are relative to their frame's
// maximum, and each frame adds a term to the loss that makes up for that.
#pragma once

#include "core/ctc_job.h"
#include "core/total.h"
#include "math/ctc/recursion.h"

// For a sequence's few float64 steps, which stay out of a float32 GPU kernel's own code.
#ifdef __CUDACC__
#define FLOAT64_FORMULA RARE_FORMULA
#else
#define FLOAT64_FORMULA FORMULA
#endif

// Without a softmax, the maximum is over the classes that the target uses, and starts as -REAL_MAX.
FORMULA lane larger_log_score(lane max, lane x) {
    return at_least(max, where(is_nan(x), K(INFINITY), x));
}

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
    return where(less(max, K(BY_PRECISION(INFINITY, 1e250))), term, K(NAN));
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

#define LN2_ROUNDING_ERROR 0x1.abc9e3b39803fp-56

// The frames' terms, less the log of the probability. Without a softmax these may cancel.
FLOAT64_FORMULA double sequence_loss(total terms, double mantissa, double exponent,
                                     bool use_softmax, dtype compute) {
    if (exponent == EXPONENT_OF_ZERO)
        return INFINITY;
    double power = exponent * LN2;
    double rest = fma(-exponent, LN2, power) - exponent * LN2_ROUNDING_ERROR;
    for (int i = 0; i < EXPONENT_UNIT; i++)
        total_add(&terms, -power);
    total_add(&terms, EXPONENT_UNIT * rest - log(mantissa));
    double loss = total_over(&terms, 1);
    if (compute == DT_FLOAT32 && (float)loss == INFINITY)
        return INFINITY;
    return use_softmax && loss < 0 ? 0 : loss;
}

// The loss of a sequence that needs no recursion.
FORMULA double loss_from_lengths(ctc_sequence sequence) {
    if (sequence.weight == 0)
        return 0;
    return sequence.fault != NO_POSITION ? NAN : sequence.length > sequence.frames ? INFINITY : 0;
}

FORMULA bool needs_recursion(ctc_sequence sequence) {
    return sequence.frames > 0 && loss_from_lengths(sequence) == 0;
}

// What multiplies a sequence's loss, before a mean's division by the summed weights.
FLOAT64_FORMULA double sequence_factor(double weight, int64_t length, bool is_mean) {
    return is_mean ? weight / (double)larger(length, 1) : weight;
}

FLOAT64_FORMULA double weighted_loss(double loss, double factor, bool zero_infinity) {
    return (zero_infinity && loss == INFINITY ? 0 : loss) * factor;
}

FLOAT64_FORMULA double gradient_scale(double upstream, double factor, const tally *mean) {
    return upstream == 0 ? 0 : upstream * (mean ? factor * mean->inverse : factor);
}

// Of each frame of a sequence whose loss is not finite. An impossible target has none, and neither
// has a sequence that is masked afterwards.
FLOAT64_FORMULA double gradient_without_paths(double loss, double upstream) {
    return loss == INFINITY || upstream == 0 ? 0 : NAN;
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
