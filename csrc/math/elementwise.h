// For each elementwise op, the function `apply_<name>(in, fixed)` that kernels call with its arrays
// and its attributes.
#pragma once

#include "math/activations/hyperbolic.h"
#include "math/activations/logarithmic.h"
#include "math/activations/piecewise.h"
#include "math/activations/smooth.h"
#include "math/activations/trigonometric.h"
#include "math/losses/binary.h"
#include "math/losses/classification.h"
#include "math/losses/counts.h"
#include "math/losses/paddle.h"
#include "math/losses/regression.h"

// The first n lanes of `a`, each after a comma.
#define FIRST_0(a)
#define FIRST_1(a) , (a)[0]
#define FIRST_2(a) FIRST_1(a), (a)[1]
#define FIRST_3(a) FIRST_2(a), (a)[2]
#define FIRST_4(a) FIRST_3(a), (a)[3]
#define FIRST_5(a) FIRST_4(a), (a)[4]
#define CALL(...) CALL_WITH(__VA_ARGS__)
#define CALL_WITH(formula, ...) formula(__VA_ARGS__)

#define RESULTS_1(value) one_result(value)
#define RESULTS_2(values) (values)
#define RESULTS_3(values) (values)

#define DEFINE_APPLY(name, expression)                                  \
    FORMULA results apply_##name(const lane in[], const lane fixed[]) { \
        (void)fixed;                                                    \
        return expression;                                              \
    }

#define APPLY_ACTIVATION(name, arrays, attributes, outputs) \
    DEFINE_APPLY(name, RESULTS_##outputs(CALL(name FIRST_##arrays(in) FIRST_##attributes(fixed))))
ACTIVATION_OPS(APPLY_ACTIVATION)

// Its arrays are the target, two weights and, if the rule reads it, the prediction.
#define APPLY_CHECK(rule, ...)                                                                    \
    DEFINE_APPLY(check_##rule,                                                                    \
                 check_target(in[0],                                                              \
                              follows_##rule##_rule(in[CHECKS_PREDICTION_##rule ? 3 : 0], in[0]), \
                              in + 1, fixed))
TARGET_RULES(APPLY_CHECK)

// clang-format off
#define APPLY_FORM(form, name, rule, arrays) \
    DEFINE_APPLY(name##_##form, apply_form(form, terms_##name(in, fixed), in[1], \
                                           follows_##rule##_rule(in[0], in[1]), \
                                           in + 2 + (arrays), fixed))
#define APPLY_LOSS(name, rule, arrays, options, FORMS) \
    FORMULA loss_terms terms_##name(const lane in[], const lane fixed[]) { \
        (void)fixed; \
        return name(in[0], in[1] FIRST_##arrays(in + 2) FIRST_##options(fixed + LOSS_OPTIONS)); \
    } \
    FORMS(APPLY_FORM, name, rule, arrays)
// clang-format on
ALL_LOSSES(APPLY_LOSS)
