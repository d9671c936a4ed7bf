// Checks that several families make, and the words of their errors.
#pragma once

#include "ops/call.h"

typedef struct {
    char text[200];
} phrase;

// As Python prints a tuple.
phrase tuple_text(const int64_t values[], int count);
phrase shape_text(const view *);
// The shortest text that gives the value back in `type`.
phrase number_text(double value, dtype type);

// These pass if an optional argument is not given.
bool require_same_shape(op_call *, int index, int model_index);
bool require_broadcast(op_call *, int index, const view *target, const char *target_name);

bool require_unit_interval(op_call *, int index);

// Raises ValueError for the element of an argument that is number `position` in C order.
bool refuse_element(op_call *, int index, int64_t position, const char *expected);

typedef enum { REDUCE_NONE, REDUCE_SUM, REDUCE_MEAN } reduction;
extern const char *const reduction_names[];
