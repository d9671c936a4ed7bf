// Checks that several families make. Each passes if an optional argument is not given.
#pragma once

#include "ops/call.h"
#include "ops/text.h"

bool require_same_shape(op_call *, const argument *, const argument *model);
bool require_broadcast(op_call *, const argument *, const view *target, const char *target_name);

// A number's rule. All but UNCHECKED refuse NaN.
enum {
    UNCHECKED,
    ANY,
    NOT_ZERO,
    NOT_NEGATIVE,
    POSITIVE,
    NOT_BELOW_PREVIOUS,
    UNIT_INTERVAL,
    MIXTURE_SHARE, // in [1e-30, 1), so that its reciprocal is finite in float32
    BETWEEN_1_AND_2,
    BOUNDED = 16, // beside one of those: so far from overflow that its inverse is normal too
};
// An option of a formula.
#define NUMBER(name, its_rule, ...) {#name, REAL, .rule = (its_rule), __VA_ARGS__}
// The formula gets NaN for None.
#define NUMBER_OR_NONE(name, its_rule) {#name, REAL, .optional = true, .rule = (its_rule)}
#define LABEL_SMOOTHING NAMED(label_smoothing, REAL, .rule = UNIT_INTERVAL)

// Holds each number to its rule.
bool require_numbers(op_call *);

// Declares the results after a training loss that its flags ask for, and checks `out_grad`.
bool declare_derivatives(op_call *);

// Waits for a pass that checks values, and gives its `first_bad`. NULL is a pass that failed.
bool read_first_bad(op_call *, const tally *checked, int64_t *position);
// For when a second pass over an argument misses the bad value that the first has found.
bool refuse_as_changed(op_call *, const argument *);

// These two take the element of an argument that is number `position` in C order.
bool read_element(op_call *, const argument *, int64_t position, char element[8]);
// Raises ValueError.
bool refuse_element(op_call *, const argument *, int64_t position, const char *expected);

static inline tally *new_tally(op_call *c) {
    return c->ctx.backend->scratch(&c->ctx, sizeof(tally));
}
