#include "cpu/result_cache.h"

#include "system/system.h"

#include <string.h>

// Each block is a mapping of its own, so that releasing it really returns the memory. Its size is
// kept in front of the data, which starts on a 4 KiB boundary.
enum { HEADER_BYTES = 4096, MAX_BLOCKS = 64 };
// Idle blocks total at most this many times the most that results have used at once.
enum { IDLE_PER_PEAK = 4 };

typedef struct {
    size_t capacity, used;
} block;

static struct {
    mutex lock;
    block *idle[MAX_BLOCKS]; // the longest idle first
    int count;
    size_t bytes, limit; // of the idle blocks
    size_t used, peak;   // by the results that are alive
} cache = {.lock = UNLOCKED};

static void lock_cache(void) { lock_mutex(&cache.lock); }
static void unlock_cache(void) { unlock_mutex(&cache.lock); }

__attribute__((constructor)) static void hold_lock_across_fork(void) {
    call_around_fork(lock_cache, unlock_cache, unlock_cache);
}

static block *block_of(void *data) { return (block *)((char *)data - HEADER_BYTES); }
static void unmap(block *unused) { unmap_pages(unused, HEADER_BYTES + unused->capacity); }

static block *map(size_t capacity) {
    size_t length = HEADER_BYTES + capacity;
    block *fresh = map_pages(length);
    if (!fresh)
        return NULL;
    advise_huge_pages(fresh, length);
    fresh->capacity = capacity;
    return fresh;
}

static block *remove_idle(int index) {
    block *removed = cache.idle[index];
    cache.count--;
    for (int i = index; i < cache.count; i++)
        cache.idle[i] = cache.idle[i + 1];
    cache.bytes -= removed->capacity;
    return removed;
}

static void shrink_to(size_t bytes, int blocks) {
    while (cache.bytes > bytes || cache.count > blocks)
        unmap(remove_idle(0));
}

// Best fit, up to twice the size; of equals the newest, which may still be in the CPU's cache.
// Failing that, it unmaps a block that is just too small, as the new block will replace it.
static block *reuse(size_t bytes) {
    int best = -1;
    int outgrown = -1;
    lock_cache();
    for (int i = 0; i < cache.count; i++) {
        size_t capacity = cache.idle[i]->capacity;
        if (capacity < bytes && capacity > bytes / 2)
            outgrown = i;
        else if (capacity >= bytes && capacity / 2 <= bytes &&
                 (best < 0 || capacity <= cache.idle[best]->capacity))
            best = i;
    }
    if (best < 0 && outgrown >= 0)
        unmap(remove_idle(outgrown));
    block *found = best < 0 ? NULL : remove_idle(best);
    unlock_cache();
    return found;
}

void *cache_allocate(void *unused, size_t bytes) {
    (void)unused;
    block *found = reuse(bytes);
    if (!found)
        found = map(bytes);
    if (!found) {
        empty_cache();
        found = map(bytes);
    }
    if (!found)
        return NULL;
    found->used = bytes;
    lock_cache();
    cache.used += bytes;
    cache.peak = cache.used > cache.peak ? cache.used : cache.peak;
    unlock_cache();
    return (char *)found + HEADER_BYTES;
}

void *cache_allocate_zeroed(void *unused, size_t count, size_t size) {
    void *data = cache_allocate(unused, count * size);
    return data ? memset(data, 0, count * size) : NULL;
}

void cache_release(void *unused, void *data, size_t bytes) {
    (void)unused;
    (void)bytes;
    if (!data)
        return;
    block *freed = block_of(data);
    lock_cache();
    cache.used -= freed->used;
    size_t limit =
        cache.peak < cache.limit / IDLE_PER_PEAK ? IDLE_PER_PEAK * cache.peak : cache.limit;
    bool fits = freed->capacity <= limit;
    if (fits) {
        shrink_to(limit - freed->capacity, MAX_BLOCKS - 1);
        cache.idle[cache.count++] = freed;
        cache.bytes += freed->capacity;
    }
    unlock_cache();
    if (!fits)
        unmap(freed);
}

void *cache_reallocate(void *unused, void *data, size_t bytes) {
    void *moved = cache_allocate(unused, bytes);
    if (moved && data) {
        size_t used = block_of(data)->used;
        memcpy(moved, data, bytes < used ? bytes : used);
        cache_release(unused, data, used);
    }
    return moved;
}

void set_cache_limit(size_t bytes) {
    lock_cache();
    cache.limit = bytes;
    shrink_to(bytes, MAX_BLOCKS);
    unlock_cache();
}

void empty_cache(void) {
    lock_cache();
    shrink_to(0, 0);
    cache.peak = cache.used;
    unlock_cache();
}

size_t cached_bytes(void) {
    lock_cache();
    size_t bytes = cache.bytes;
    unlock_cache();
    return bytes;
}
