// The table of elementwise ops. A line names a formula in math/, and every back end makes its
// kernels from it. The formula takes its arrays first and its attributes after them.
#pragma once

#include "core/activations.h"

enum { MAX_INPUTS = 5, MAX_ATTRIBUTES = 4, MAX_OUTPUTS = 3 };

// X(formula, arrays, attributes, outputs)

// These ops count. Their last output is 1 for an element that is kept, 0 for one that is ignored
// and NaN for a bad one, and is only ever summed. Their first attribute is 1 / denominator.
#define COUNTING_OPS(X)                          \
    X(count_labels, 2, 3, 1)                     \
    X(sigmoid_loss, 2, 2, 2)                     \
    X(sigmoid_loss_weighted, 3, 2, 2)            \
    X(sigmoid_loss_paddle_op, 3, 2, 2)           \
    X(sigmoid_loss_paddle_op_2023, 3, 2, 2)      \
    X(sigmoid_loss_grad, 3, 2, 2)                \
    X(sigmoid_loss_grad_weighted, 4, 2, 2)       \
    X(sigmoid_loss_grad_paddle_op, 4, 2, 2)      \
    X(sigmoid_loss_grad_paddle_op_2023, 4, 2, 2) \
    X(binary_loss, 2, 3, 2)                      \
    X(binary_loss_weighted, 4, 4, 2)             \
    X(binary_loss_and_grad_guess, 2, 1, 3)       \
    X(binary_loss_and_grad, 2, 3, 3)             \
    X(binary_loss_and_grad_weighted, 5, 4, 3)

#define PLAIN_OPS(X) X(sigmoid_loss_plain, 2, 1, 1) ACTIVATION_OPS(X)

#define ELEMENTWISE_OPS(X) COUNTING_OPS(X) PLAIN_OPS(X)

#define OP_ENUMERATOR(formula, arrays, attributes, outputs) OP_##formula,
typedef enum { ELEMENTWISE_OPS(OP_ENUMERATOR) ELEMENTWISE_OP_COUNT } elementwise_op;

#define PLUS_ONE(formula, arrays, attributes, outputs) +1
static const int COUNTING_OP_COUNT __attribute__((unused)) = 0 COUNTING_OPS(PLUS_ONE);

typedef struct {
    int arrays, attributes, outputs;
} op_arity;

static inline op_arity arity_of(elementwise_op op) {
#define OP_ARITY(formula, arrays, attributes, outputs) {arrays, attributes, outputs},
    static const op_arity arities[] = {ELEMENTWISE_OPS(OP_ARITY)};
    return arities[op];
}
