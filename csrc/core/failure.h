// How the layers under python/ report what becomes an exception.
#pragma once

#include "core/compiler.h"

#include <stdarg.h>
#include <stdio.h>

// After the last, a signal's handler has already raised its own.
typedef enum { TYPE_ERROR, VALUE_ERROR, MEMORY_ERROR, CUDA_ERROR, INTERRUPTED } failure_kind;

typedef struct {
    failure_kind kind;
    char message[640];
} failure;

// Records the failure and returns false, for `return fail(...)`.
__attribute__((format(printf, 3, 4), cold)) static inline bool
fail(failure *record, failure_kind kind, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record->kind = kind;
    (void)vsnprintf(record->message, sizeof record->message, format, values);
    va_end(values);
    return false;
}
