// Losses of a prediction x and a real target t.
#pragma once

#include "math/losses/wrapper.h"

// d^2, where d = x - t. As d' = 1, the gradient is 2 d and the Hessian 2.
FORMULA loss_terms mse_loss(lane x, lane t) {
    lane d = x - t;
    return terms_of(d * d, K(2) * d, K(2));
}
