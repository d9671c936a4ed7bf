// The piecewise activations. Each comparison is written so that NaN passes through a forward
// op, and so that a flat piece has gradient 0 whatever the upstream gradient g holds.
#pragma once

#include "math/weigh.h"

FORMULA lane times_slope(lane slope, lane g) { return where(equal(slope, K(0)), K(0), slope * g); }

FORMULA lane relu_forward(lane x) { return at_least(x, K(0)); }
FORMULA lane relu_grad(lane y, lane g) { return where(greater(y, K(0)), g, K(0)); }
FORMULA lane relu_double_grad(lane y, lane v) { return relu_grad(y, v); }

FORMULA lane leaky_relu_forward(lane x, lane slope) {
    return where(greater(x, K(0)), x, weigh(slope, x));
}

FORMULA lane leaky_relu_grad(lane x, lane g, lane slope) {
    return where(greater(x, K(0)), g, times_slope(slope, g));
}

FORMULA lane leaky_relu_double_grad(lane x, lane v, lane slope) {
    return leaky_relu_grad(x, v, slope);
}

FORMULA lane thresholded_relu_forward(lane x, lane threshold, lane value) {
    return where(less_equal(x, threshold), value, x);
}

FORMULA lane thresholded_relu_grad(lane x, lane g, lane threshold, lane value) {
    (void)value;
    return where(greater(x, threshold), g, K(0));
}

FORMULA lane hardshrink_forward(lane x, lane threshold) {
    return where(less_equal(magnitude(x), threshold), K(0), x);
}

FORMULA lane hardshrink_grad(lane x, lane g, lane threshold) {
    return where(greater(magnitude(x), threshold), g, K(0));
}

FORMULA lane softshrink_forward(lane x, lane threshold) {
    return where(less_equal(magnitude(x), threshold), K(0), x - flip_sign(threshold, x));
}

FORMULA lane softshrink_grad(lane x, lane g, lane threshold) {
    return hardshrink_grad(x, g, threshold);
}

FORMULA lane hardtanh_forward(lane x, lane t_min, lane t_max) { return clip(x, t_min, t_max); }

FORMULA lane hardtanh_grad(lane x, lane g, lane t_min, lane t_max) {
    return where(both(greater(x, t_min), less(x, t_max)), g, K(0));
}

FORMULA lane relu6_forward(lane x) { return hardtanh_forward(x, K(0), K(6)); }
FORMULA lane relu6_grad(lane y, lane g) { return hardtanh_grad(y, g, K(0), K(6)); }

// x (x + 3) / 6 between -3 and 3, where its slope is x / 3 + 1 / 2.
FORMULA lane hardswish_forward(lane x) {
    lane bounded = at_least(x, K(-3));
    return bounded * (at_most(bounded + K(3), K(6)) * K(1.0 / 6));
}

FORMULA lane hardswish_grad(lane x, lane g) {
    lane slope = where(greater_equal(x, K(3)), K(1), (x + K(1.5)) * K(1.0 / 3));
    return where(less_equal(x, K(-3)), K(0), slope * g);
}

FORMULA lane hardsigmoid_forward(lane x, lane slope, lane offset) {
    // No fused multiply-add, so that the default kink at -3 gives exactly 0 on every back end.
    return hardtanh_forward(weigh(slope, x) + offset, K(0), K(1));
}

FORMULA lane hardsigmoid_grad(lane y, lane g, lane slope, lane offset) {
    (void)offset;
    return hardtanh_grad(y, times_slope(slope, g), K(0), K(1));
}
