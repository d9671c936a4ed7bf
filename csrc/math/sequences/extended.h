// Probabilities with an exponent of their own, which a lattice adds without any logarithm.
#pragma once

#include "core/total.h"
#include "math/rows/softmax.h"
#include "math/sequences/team.h"

// mantissa 2^exponent. Each state has an exponent of its own, since the prefixes that can still
// finish may be e^-6000 of the likeliest. The mantissa is positive even for a probability of 0, so
// that a share is never 0 / 0.
typedef struct {
    lane mantissa, exponent;
} extended;

#define EXPONENT_OF_ZERO (-REAL_MAX)
// A float64 exponent is stored halved, or it would overflow before the loss does.
#define EXPONENT_UNIT BY_PRECISION(1, 2)

// Its exponents lie `pitch` after its mantissas.
FORMULA extended load_extended(const real *from, int64_t pitch) {
    extended loaded = {load(from), load(from + pitch)};
    return loaded;
}

FORMULA void store_extended(real *to, int64_t pitch, extended value) {
    store(to, value.mantissa);
    store(to + pitch, value.exponent);
}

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
