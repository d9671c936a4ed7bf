// Shapes, positions and numbers as Python would print them, for error messages.
#pragma once

#include "core/view.h"

typedef struct {
    char text[200];
} phrase;

phrase tuple_text(const int64_t values[], int count);
phrase shape_text(const view *);
// The index of the element that is number `position` in C order.
phrase position_text(const view *, int64_t position);
// The shortest text that gives the value back in `type`.
phrase number_text(double value, dtype type);
// An element of that array, which is put in the machine's byte order.
phrase element_text(const view *, char element[8]);
