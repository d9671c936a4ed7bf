// The table of activations. A line makes the ops `name` and `name_grad`, for every dtype and back
// end, from the formulas `name_forward` and `name_grad` in math/activations/.
#pragma once

// A(X, name, what its gradient reads, the number of attributes, their parameters...)
#define ACTIVATIONS(A, X)                                                       \
    A(X, sin, x, 0)                                                             \
    A(X, cos, x, 0)                                                             \
    A(X, tan, x, 0)                                                             \
    A(X, asin, x, 0)                                                            \
    A(X, acos, x, 0)                                                            \
    A(X, atan, x, 0)                                                            \
    A(X, sinh, x, 0)                                                            \
    A(X, cosh, x, 0)                                                            \
    A(X, tanh, y, 0)                                                            \
    A(X, asinh, x, 0)                                                           \
    A(X, acosh, x, 0)                                                           \
    A(X, atanh, x, 0)                                                           \
    A(X, tanh_shrink, x, 0)                                                     \
    A(X, log, x, 0)                                                             \
    A(X, log2, x, 0)                                                            \
    A(X, log10, x, 0)                                                           \
    A(X, log1p, x, 0)                                                           \
    A(X, sigmoid, y, 0)                                                         \
    A(X, logsigmoid, x, 0)                                                      \
    A(X, silu, x, 0)                                                            \
    A(X, softplus, x, 2, NUMBER(beta, NOT_ZERO), NUMBER(threshold, ANY))        \
    A(X, elu, x_beside_y, 1, NUMBER(alpha, ANY))                                \
    A(X, gelu, x, 0, SWITCH_TO(approximate_gelu, approximate))                  \
    A(X, selu, y, 2, NUMBER(scale, POSITIVE), NUMBER(alpha, POSITIVE))          \
    A(X, mish, x, 1, NUMBER(threshold, ANY))                                    \
    A(X, hardswish, x, 0)                                                       \
    A(X, relu6, y, 0)                                                           \
    A(X, relu, y, 0)                                                            \
    A(X, leaky_relu, x, 1, NUMBER(negative_slope, ANY))                         \
    A(X, thresholded_relu, x, 2, NUMBER(threshold, ANY), NUMBER(value, ANY))    \
    A(X, softshrink, x, 1, NUMBER(threshold, NOT_NEGATIVE))                     \
    A(X, hardshrink, x, 1, NUMBER(threshold, NOT_NEGATIVE))                     \
    A(X, hardtanh, x, 2, NUMBER(t_min, ANY), NUMBER(t_max, NOT_BELOW_PREVIOUS)) \
    A(X, hardsigmoid, y, 2, NUMBER(slope, ANY), NUMBER(offset, ANY))

// The formulas that a SWITCH_TO flag chooses instead.
#define ACTIVATION_VARIANTS(A, X) A(X, approximate_gelu, x, 0)

// softplus has a slower formula for a beta of less than this size.
#define SMALL_BETA 0x1p-8

// H(X, name, arrays, attributes, outputs, parameters...)
#define HIGHER_ORDER_GRADIENTS(H, X)                                       \
    H(X, relu_double_grad, 2, 0, 1, SAVED(y), GRADIENT(grad_x_grad))       \
    H(X, leaky_relu_double_grad, 2, 1, 1, SAVED(x), GRADIENT(grad_x_grad), \
      NUMBER(negative_slope, ANY))                                         \
    H(X, tanh_double_grad, 3, 0, 2, SECOND_ORDER(y))                       \
    H(X, sigmoid_double_grad, 3, 0, 2, SECOND_ORDER(y))                    \
    H(X, log_double_grad, 3, 0, 2, SECOND_ORDER(x))                        \
    H(X, elu_double_grad, 3, 1, 2, SECOND_ORDER(x), NUMBER(alpha, ANY))    \
    H(X, tanh_triple_grad, 5, 0, 3, THIRD_ORDER(y))                        \
    H(X, sigmoid_triple_grad, 5, 0, 3, THIRD_ORDER(y))

// The same for gradients that only pylossops.c_ops has, whose formulas start with paddle_.
#define PADDLE_GRADIENTS(H, X)                               \
    H(X, mish_grad, 2, 1, 1, FROM_x, NUMBER(threshold, ANY)) \
    H(X, huber_loss_grad, 2, 1, 2, SAVED(residual), GRADIENT(out_grad), NUMBER(delta, POSITIVE))

// All of the above, and the formulas of ops with planners of their own, as lines of the op table.
#define ACTIVATION_FORMULAS(X, name, saved, attributes, ...) \
    X(name##_forward, 1, attributes, 1) X(name##_grad, 2, attributes, 1)
#define HIGHER_ORDER_FORMULA(X, name, arrays, attributes, outputs, ...) \
    X(name, arrays, attributes, outputs)
#define PADDLE_FORMULA(X, name, ...) HIGHER_ORDER_FORMULA(X, paddle_##name, __VA_ARGS__)
#define ACTIVATION_OPS(X)                       \
    ACTIVATIONS(ACTIVATION_FORMULAS, X)         \
    ACTIVATION_VARIANTS(ACTIVATION_FORMULAS, X) \
    X(softplus_of_small_beta, 1, 2, 1)          \
    X(softplus_of_unit_beta, 1, 2, 1)           \
    X(swiglu_forward, 2, 0, 1)                  \
    X(swiglu_grad, 3, 0, 2)                     \
    X(smoothed_label, 2, 1, 1)                  \
    X(weight_indicator, 1, 0, 1)                \
    X(product, 2, 0, 1)                         \
    PADDLE_GRADIENTS(PADDLE_FORMULA, X)         \
    HIGHER_ORDER_GRADIENTS(HIGHER_ORDER_FORMULA, X)
