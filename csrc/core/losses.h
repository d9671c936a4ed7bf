// The table of pointwise losses. A line makes a loss for every dtype and back end, with ignoring,
// weights, checks, reductions and both derivatives, from the formula of that name in math/losses/.
#pragma once

// L(X, name, its first argument, target rule, the number of options, their parameters...)
// clang-format off
#define POINTWISE_LOSSES(L, X) \
    L(X, mse_loss, prediction, any, 0) \
    L(X, l1_loss, prediction, any, 0) \
    L(X, huber_loss, prediction, any, 1, NUMBER(delta, POSITIVE)) \
    L(X, smooth_l1_loss, prediction, any, 1, NUMBER(beta, NOT_NEGATIVE)) \
    L(X, log_cosh_loss, prediction, any, 0) \
    L(X, pinball_loss, prediction, any, 1, NUMBER(quantile, UNIT_INTERVAL)) \
    L(X, poisson_loss, prediction, not_negative, 0) \
    L(X, gamma_loss, prediction, positive, 0) \
    L(X, tweedie_loss, prediction, not_negative, 1, \
      NUMBER(power, BETWEEN_1_AND_2, .remedy = "; for 1 see poisson_loss, and for 2 gamma_loss")) \
    L(X, hinge_loss, prediction, sign, 0) \
    L(X, binary_cross_entropy, prediction, probability, 0) \
    L(X, sigmoid_focal_loss, logits, binary, 2, NUMBER_OR_NONE(alpha, UNIT_INTERVAL), \
      NUMBER(gamma, NOT_NEGATIVE))

// The formulas of ops that choose among several, or that have Paddle's signatures.
// F(formula, target rule, arrays after the target, options, the forms to compile)
#define BINARY_LOSSES(F) \
    F(sigmoid_loss, binary, 0, 0, ALL_FORMS) \
    F(weighted_sigmoid_loss, binary, 1, 1, ALL_FORMS)
#define PADDLE_SIGMOID_LOSSES(F) \
    F(paddle_sigmoid_loss, any, 1, 0, PADDLE_SIGMOID_FORMS) \
    F(paddle_2023_sigmoid_loss, any, 1, 0, PADDLE_SIGMOID_FORMS)
#define PADDLE_LOSSES(F) \
    F(paddle_bce_loss, probability, 0, 0, PADDLE_FORMS) \
    F(paddle_log_loss, any, 0, 1, PADDLE_FORMS) \
    F(paddle_hinge_loss, any, 0, 0, PADDLE_FORMS) \
    F(kl_divergence, any, 0, 1, PADDLE_FORMS) \
    F(kl_divergence_of_logs, any, 0, 1, PADDLE_FORMS)

enum { FOCAL_ALPHA, FOCAL_GAMMA }; // its options

enum {
    EXCLUDES_LEAST = 1,
    EXCLUDES_LARGEST = 2,
    ONLY_WHOLE = 4,
    CHECKS_PREDICTION = 8, // it may not lie outside [0, 1]
};

// R(name, the least valid target, the largest, traits, what an error says was expected)
#define TARGET_RULES(R) \
    R(any, -INFINITY, INFINITY, 0, "") \
    R(not_negative, 0, INFINITY, EXCLUDES_LARGEST, "a finite value of 0 or more") \
    R(positive, 0, INFINITY, EXCLUDES_LEAST | EXCLUDES_LARGEST, "a finite value above 0") \
    R(sign, -1, 1, ONLY_WHOLE, "1, 0 or -1") \
    /* Resizing a mask overshoots a little. */ \
    R(binary, -0.01, 1.01, 0, "a value in [0, 1]") \
    R(probability, -0.01, 1.01, CHECKS_PREDICTION, "a value in [0, 1]")
// clang-format on

#define RULE_TRAITS(name, least, largest, traits, expected) \
    TRAITS_OF_##name = (traits), CHECKS_PREDICTION_##name = ((traits) & CHECKS_PREDICTION) != 0,
enum { TARGET_RULES(RULE_TRAITS) };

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

// Every form costs build time, so only the binary loss has them all. loss_job.c knows which one can
// stand in for another.
// clang-format off
#define TABLE_FORMS(F, ...) \
    F(GUESSED_GRAD, __VA_ARGS__) F(WEIGHTED_LOSS, __VA_ARGS__) F(WEIGHTED_HESS, __VA_ARGS__)
#define PADDLE_FORMS(F, ...) F(LOSS_ALONE, __VA_ARGS__) F(GRAD_ALONE, __VA_ARGS__)
#define PADDLE_SIGMOID_FORMS(F, ...) PADDLE_FORMS(F, __VA_ARGS__) F(UNCOUNTED_LOSS, __VA_ARGS__)
#define ALL_FORMS(F, ...) \
    TABLE_FORMS(F, __VA_ARGS__) PADDLE_SIGMOID_FORMS(F, __VA_ARGS__) \
    F(LOSS_AND_GRAD, __VA_ARGS__) F(WEIGHTED_GRAD, __VA_ARGS__)
// clang-format on

// All the tables, in the shape of the later ones.
#define WITH_FORMS(F, name, first, rule, options, ...) F(name, rule, 0, options, TABLE_FORMS)
#define TABLE_LOSSES(F) POINTWISE_LOSSES(WITH_FORMS, F)
#define TRAINING_LOSSES(F) BINARY_LOSSES(F) TABLE_LOSSES(F)
#define ALL_LOSSES(F) TRAINING_LOSSES(F) PADDLE_SIGMOID_LOSSES(F) PADDLE_LOSSES(F)

// The attributes of every kernel here. The formula's options follow them.
enum {
    LOSS_SCALE,   // of the derivatives, or of a loss that comes alone: 1 over a mean's denominator
    LOSS_IGNORED, // the ignored target
    LOSS_INVALID, // what an invalid target counts as: 1, or NaN to mark it as bad
    LOSS_OPTIONS,
    CHECK_LEAST_WEIGHT = LOSS_OPTIONS, // a check's one option: a lower sample weight is bad
};
