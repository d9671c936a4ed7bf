// Memory for large results. Fresh pages cost more to fault in than a kernel takes to fill them, so
// freed blocks are kept for the next result.
#pragma once

#include "python/python.h"

// Smaller results come from malloc, which already reuses them.
enum { CACHED_FROM_BYTES = 128 * 1024 };

// A capsule for PyDataMem_SetHandler; a borrowed reference.
PyObject *cache_handler(void);

void set_cache_limit(size_t bytes);
void empty_cache(void);
size_t cached_bytes(void);
