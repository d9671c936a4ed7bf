// Sigmoid cross-entropy of a logit x and a label z. sp(x) = log(1 + e^x).
//
// A loss and its gradient that are inlined into one kernel share their exponential.
#pragma once

#include "math/results.h"
#include "math/sigmoid.h"
#include "math/weigh.h"

// The shape of every mode: |x| times the slope of its side, plus a bump of sp(-|x|) around 0.
FORMULA lane slopes_and_bump(lane x, lane left, lane right, lane bump) {
    lane slope = where(greater(x, K(0)), right, left);
    lane curve = bump * softplus_bump(x);
    return where(equal(slope, K(0)), curve, mul_add(-slope, negative_magnitude(x), curve));
}

// positive sp(-x) + negative sp(x)
FORMULA lane standard_loss(lane x, lane positive, lane negative) {
    return slopes_and_bump(x, positive, negative, positive + negative);
}

// negative sigmoid(x) - positive sigmoid(-x)
FORMULA lane standard_slope(lane x, lane positive, lane negative) {
    lane e = decay(x);
    lane numerator =
        where(greater(x, K(0)), mul_add(-positive, e, negative), mul_add(negative, e, -positive));
    return quotient(numerator, K(1) + e);
}

FORMULA lane unweighted_loss(lane x, lane z) { return slopes_and_bump(x, z, K(1) - z, K(1)); }

// Labels

FORMULA mask is_near(lane z, lane ignore_index) {
    return less(magnitude(z - ignore_index), K(1e-5));
}

FORMULA mask is_ignored(lane z, lane ignore_index) {
    return either(is_near(z, ignore_index), both(is_nan(ignore_index), is_nan(z)));
}

// Within 0.01 of [0, 1], as resizing a mask overshoots a little.
FORMULA mask is_binary_target(lane z) {
    return both(greater_equal(z, K(-0.01)), less_equal(z, K(1.01)));
}

// `outside` is what any other label counts as: 1, or NaN to mark it as bad.
FORMULA lane count_labels(lane z, lane weight, lane scale, lane ignore_index, lane outside) {
    (void)scale;
    mask fine = either(is_binary_target(z), equal(weight, K(0)));
    return where(is_ignored(z, ignore_index), K(0), where(fine, K(1), outside));
}

FORMULA lane unless_ignored(lane value, lane z, lane ignore_index) {
    return where(is_ignored(z, ignore_index), K(0), value);
}

FORMULA results scaled_and_counted(lane value, lane z, lane scale, lane ignore_index) {
    return two_results(unless_ignored(value * scale, z, ignore_index),
                       unless_ignored(K(1), z, ignore_index));
}

// Paddle's op. w is pos_weight and g the upstream gradient.

// The default call: nothing to count or scale, and an ignore_index that is not NaN.
FORMULA lane sigmoid_loss_plain(lane x, lane z, lane ignore_index) {
    return where(is_near(z, ignore_index), K(0), unweighted_loss(x, z));
}

FORMULA results sigmoid_loss(lane x, lane z, lane scale, lane ignore_index) {
    return scaled_and_counted(unweighted_loss(x, z), z, scale, ignore_index);
}

FORMULA results sigmoid_loss_weighted(lane x, lane z, lane w, lane scale, lane ignore_index) {
    return scaled_and_counted(standard_loss(x, weigh(z, w), K(1) - z), z, scale, ignore_index);
}

// (1 - z) x + w sp(-x)
FORMULA results sigmoid_loss_paddle_op(lane x, lane z, lane w, lane scale, lane ignore_index) {
    lane loss = slopes_and_bump(x, w - (K(1) - z), K(1) - z, w);
    return scaled_and_counted(loss, z, scale, ignore_index);
}

// max(x, 0) - x z + w sp(-|x|)
FORMULA results sigmoid_loss_paddle_op_2023(lane x, lane z, lane w, lane scale, lane ignore_index) {
    return scaled_and_counted(slopes_and_bump(x, z, K(1) - z, w), z, scale, ignore_index);
}

FORMULA results sigmoid_loss_grad(lane x, lane z, lane g, lane scale, lane ignore_index) {
    return scaled_and_counted(standard_slope(x, z, K(1) - z) * g, z, scale, ignore_index);
}

FORMULA results sigmoid_loss_grad_weighted(lane x, lane z, lane g, lane w, lane scale,
                                           lane ignore_index) {
    return scaled_and_counted(standard_slope(x, weigh(z, w), K(1) - z) * g, z, scale, ignore_index);
}

// (1 - z) - w sigmoid(-x)
FORMULA results sigmoid_loss_grad_paddle_op(lane x, lane z, lane g, lane w, lane scale,
                                            lane ignore_index) {
    lane slope = standard_slope(x, w - (K(1) - z), K(1) - z);
    return scaled_and_counted(slope * g, z, scale, ignore_index);
}

// w sigmoid(x) - z
FORMULA results sigmoid_loss_grad_paddle_op_2023(lane x, lane z, lane g, lane w, lane scale,
                                                 lane ignore_index) {
    return scaled_and_counted(standard_slope(x, z, w - z) * g, z, scale, ignore_index);
}

// The training loss. `scale` applies to the gradient alone: a mean loss is divided after its sum.

// For a guess that all labels are ordinary, and so neither ignored nor bad. It counts those that
// are.
FORMULA results binary_loss_and_grad_guess(lane x, lane z, lane scale) {
    return three_results(unweighted_loss(x, z), standard_slope(x, z, K(1) - z) * scale,
                         where(is_binary_target(z), K(1), K(0)));
}

FORMULA results checked(lane loss, lane grad, lane z, lane weight, lane ignore_index,
                        lane outside) {
    return three_results(unless_ignored(loss, z, ignore_index),
                         unless_ignored(grad, z, ignore_index),
                         count_labels(z, weight, K(1), ignore_index, outside));
}

FORMULA results binary_loss_and_grad(lane x, lane z, lane scale, lane ignore_index, lane outside) {
    results plain = binary_loss_and_grad_guess(x, z, scale);
    return checked(plain.value[0], plain.value[1], z, K(1), ignore_index, outside);
}

FORMULA lane smoothed(lane z, lane smoothing) {
    return mul_add(z, K(1) - smoothing, K(0.5) * smoothing);
}

FORMULA results binary_loss_and_grad_weighted(lane x, lane z, lane pos_weight, lane weight, lane g,
                                              lane scale, lane ignore_index, lane outside,
                                              lane smoothing) {
    lane positive = weigh(smoothed(z, smoothing), pos_weight);
    lane negative = smoothed(K(1) - z, smoothing); // 1 - smoothed(z) would cancel
    mask masked = equal(weight, K(0));
    lane loss = where(masked, K(0), weight * standard_loss(x, positive, negative));
    lane grad = where(masked, K(0), weight * standard_slope(x, positive, negative) * g * scale);
    return checked(loss, grad, z, weight, ignore_index, outside);
}

FORMULA results without_grad(results all) { return two_results(all.value[0], all.value[2]); }

FORMULA results binary_loss(lane x, lane z, lane scale, lane ignore_index, lane outside) {
    return without_grad(binary_loss_and_grad(x, z, scale, ignore_index, outside));
}

FORMULA results binary_loss_weighted(lane x, lane z, lane pos_weight, lane weight, lane scale,
                                     lane ignore_index, lane outside, lane smoothing) {
    return without_grad(binary_loss_and_grad_weighted(x, z, pos_weight, weight, K(1), scale,
                                                      ignore_index, outside, smoothing));
}
