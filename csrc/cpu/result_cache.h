// Memory for large results. Fresh pages cost more to fault in than a kernel takes to fill them, so
// freed blocks are kept for the next result.
#pragma once

#include <stddef.h>

// Smaller results come from malloc, which already reuses them.
enum { CACHED_FROM_BYTES = 128 * 1024 };

// As malloc, calloc, realloc and free, in the form of NumPy's memory handlers.
void *cache_allocate(void *unused, size_t bytes);
void *cache_allocate_zeroed(void *unused, size_t count, size_t size);
void *cache_reallocate(void *unused, void *data, size_t bytes);
void cache_release(void *unused, void *data, size_t bytes);

void set_cache_limit(size_t bytes);
void empty_cache(void);
size_t cached_bytes(void);
