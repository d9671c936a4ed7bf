// Every elementwise kernel that a back end compiles: the activations, each form of each loss, and
// a pass that only checks and counts for each target rule. math/elementwise.h has their formulas.
#pragma once

#include "core/activations.h"
#include "core/compiler.h"
#include "core/losses.h"

#include <assert.h>

enum { MAX_INPUTS = 6, MAX_ATTRIBUTES = 6, MAX_OUTPUTS = 4 };

#define HAS(form, trait) (((int)(form) & (trait)) != 0)
#define WEIGHTS_OF(form) (HAS(form, TAKES_WEIGHT) + HAS(form, TAKES_SECOND_WEIGHT))
#define OUTPUTS_OF(form) \
    (HAS(form, GIVES_LOSS) + HAS(form, GIVES_GRAD) + HAS(form, GIVES_HESS) + HAS(form, GIVES_COUNT))

// An includer defines ELEMENTWISE_OP(name, arrays, attributes, outputs, counts), and expands this.
// If an op counts, its last output is as GIVES_COUNT says, and is only ever summed.
#define ELEMENTWISE_OPS ACTIVATION_OPS(ACTIVATION_OP) TARGET_RULES(CHECK_OP) ALL_LOSSES(LOSS_OPS)

#define ACTIVATION_OP(name, arrays, attributes, outputs) \
    ELEMENTWISE_OP(name, arrays, attributes, outputs, false)
#define CHECK_OP(rule, ...) \
    ELEMENTWISE_OP(check_##rule, 3 + CHECKS_PREDICTION_##rule, CHECK_LEAST_WEIGHT + 1, 2, true)
#define LOSS_OPS(name, rule, arrays, options, FORMS) FORMS(LOSS_OP, name, arrays, options)
#define LOSS_OP(form, name, arrays, options)                                                   \
    ELEMENTWISE_OP(name##_##form, 2 + (arrays) + WEIGHTS_OF(form) + HAS(form, TAKES_UPSTREAM), \
                   LOSS_OPTIONS + (options), OUTPUTS_OF(form), HAS(form, GIVES_COUNT))

#define ELEMENTWISE_OP(name, arrays, attributes, ...)                           \
    static_assert((arrays) <= MAX_INPUTS && (attributes) + 0 <= MAX_ATTRIBUTES, \
                  #name " takes too much");
ELEMENTWISE_OPS
#undef ELEMENTWISE_OP

#define ELEMENTWISE_OP(name, ...) ACTIVATION_NUMBER_##name,
enum { ACTIVATION_OPS(ACTIVATION_OP) ACTIVATION_COUNT }; // they come first
#undef ELEMENTWISE_OP

#define ELEMENTWISE_OP(name, ...) OP_##name,
typedef enum { ELEMENTWISE_OPS ELEMENTWISE_OP_COUNT } elementwise_op;
#undef ELEMENTWISE_OP

typedef struct {
    int arrays, attributes, outputs;
    bool counts;
} op_arity;

static inline op_arity arity_of(elementwise_op op) {
#define ELEMENTWISE_OP(name, ...) {__VA_ARGS__},
    static const op_arity arities[] = {ELEMENTWISE_OPS};
#undef ELEMENTWISE_OP
    return arities[op];
}
