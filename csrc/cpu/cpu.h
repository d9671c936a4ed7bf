// The CPU back end.
#pragma once

#include "core/backend.h"

extern const backend cpu_backend;

void *cpu_scratch(context *, int64_t bytes);
bool cpu_map(context *, const map_job *);

// Writes one value to a 0-d array of float32 or float64.
void store_scalar(const view *array, double value);
