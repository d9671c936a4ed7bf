// Checks that several families make, and the words of their errors.
#pragma once

#include "ops/call.h"

typedef struct {
    char text[200];
} phrase;

// As Python prints a tuple.
phrase tuple_text(const int64_t values[], int count);
phrase shape_text(const view *);
// The index of the element that is number `position` in C order.
phrase position_text(const view *, int64_t position);
// The shortest text that gives the value back in `type`.
phrase number_text(double value, dtype type);

// These pass if an optional argument is not given.
bool require_same_shape(op_call *, int index, int model_index);
bool require_broadcast(op_call *, int index, const view *target, const char *target_name);

bool require_unit_interval(op_call *, int index);

void warn_of_unused_upstream(op_call *, int out_grad, int return_grad);

// Waits for a pass that checks values, and gives its `first_bad`.
bool read_first_bad(op_call *, const tally *counted, int64_t *position);
// The same for a second pass over an argument, in C order, which is known to hold a bad value.
bool read_position(op_call *, const tally *counted, int index, int64_t *position);

// Raises ValueError for the element of an argument that is number `position` in C order.
bool refuse_element(op_call *, int index, int64_t position, const char *expected);

typedef enum { REDUCE_NONE, REDUCE_SUM, REDUCE_MEAN } reduction;
extern const char *const reduction_names[];
