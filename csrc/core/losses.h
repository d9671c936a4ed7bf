// The table of pointwise losses. A line makes a loss for every dtype and back end, with ignoring,
// weights, checks, reductions and both derivatives, from the formula of that name in math/losses/.
#pragma once

// L(X, name, target rule, the number of options, their parameters...)
#define POINTWISE_LOSSES(L, X) L(X, mse_loss, any, 0)

// The formulas of ops that choose among several, or that have Paddle's signatures.
// F(formula, target rule, arrays after the target, options, the forms to compile)
#define BINARY_LOSSES(F) \
    F(sigmoid_loss, binary, 0, 0, ALL_FORMS) F(weighted_sigmoid_loss, binary, 1, 1, ALL_FORMS)
#define PADDLE_LOSSES(F)                            \
    F(paddle_sigmoid_loss, any, 1, 0, PADDLE_FORMS) \
    F(paddle_2023_sigmoid_loss, any, 1, 0, PADDLE_FORMS)

// R(name, the least valid target, the largest, what an error says was expected)
#define TARGET_RULES(R)                        \
    R(any, -INFINITY, INFINITY, "")            \
    /* Resizing a mask overshoots a little. */ \
    R(binary, -0.01, 1.01, "a value in [0, 1], or ignore_index")

// A form is one kernel of a loss: what it gives, and which options it pays for.
enum {
    GIVES_LOSS = 1,
    GIVES_GRAD = 2,
    GIVES_HESS = 4,
    GIVES_COUNT = 8,          // 1 for an ordinary element, 0 for an ignored one, NaN for a bad one
    TAKES_WEIGHT = 16,        // weight or sample_weight
    TAKES_SECOND_WEIGHT = 32, // both of them
    TAKES_UPSTREAM = 64,      // out_grad
    GUESSES = 128,            // ignores and checks nothing, but counts only the valid targets
};

typedef enum {
    UNCOUNTED_LOSS = GIVES_LOSS,
    LOSS_ALONE = GIVES_LOSS | GIVES_COUNT,
    GRAD_ALONE = GIVES_GRAD | GIVES_COUNT | TAKES_UPSTREAM,
    LOSS_AND_GRAD = LOSS_ALONE | GIVES_GRAD,
    GUESSED_GRAD = LOSS_AND_GRAD | GUESSES,
    WEIGHTED_LOSS = LOSS_ALONE | TAKES_WEIGHT,
    WEIGHTED_GRAD = WEIGHTED_LOSS | GIVES_GRAD | TAKES_UPSTREAM,
    WEIGHTED_HESS = WEIGHTED_GRAD | GIVES_HESS | TAKES_SECOND_WEIGHT,
} loss_form;

// clang-format off
#define LOSS_FORMS(F, ...) F(UNCOUNTED_LOSS, __VA_ARGS__) F(LOSS_ALONE, __VA_ARGS__)
#define PADDLE_FORMS(F, ...) LOSS_FORMS(F, __VA_ARGS__) F(GRAD_ALONE, __VA_ARGS__)
#define TRAINING_FORMS(F, ...) \
    LOSS_FORMS(F, __VA_ARGS__) F(LOSS_AND_GRAD, __VA_ARGS__) F(GUESSED_GRAD, __VA_ARGS__) \
    F(WEIGHTED_LOSS, __VA_ARGS__) F(WEIGHTED_GRAD, __VA_ARGS__) F(WEIGHTED_HESS, __VA_ARGS__)
#define ALL_FORMS(F, ...) TRAINING_FORMS(F, __VA_ARGS__) F(GRAD_ALONE, __VA_ARGS__)
// clang-format on

// All three tables, in the shape of the last two.
#define WITH_FORMS(F, name, rule, options, ...) F(name, rule, 0, options, TRAINING_FORMS)
#define TRAINING_LOSSES(F) BINARY_LOSSES(F) POINTWISE_LOSSES(WITH_FORMS, F)
#define ALL_LOSSES(F) TRAINING_LOSSES(F) PADDLE_LOSSES(F)

// The attributes of every kernel here. The formula's options follow them.
enum {
    LOSS_SCALE,   // of the derivatives, or of a loss that comes alone: 1 over a mean's denominator
    LOSS_IGNORED, // the ignored target
    LOSS_INVALID, // what an invalid target counts as: 1, or NaN to mark it as bad
    LOSS_OPTIONS,
};
