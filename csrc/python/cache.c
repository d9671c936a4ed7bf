#include "python/cache.h"

#include <pthread.h>
#include <sys/mman.h>

// Each block is a mapping of its own, so that releasing it really returns the memory. Its size is
// kept in front of the data, which starts on a 4 KiB boundary.
enum { HEADER_BYTES = 4096, MAX_BLOCKS = 64 };

typedef struct {
    size_t capacity;
} block;

static struct {
    pthread_mutex_t lock;
    block *idle[MAX_BLOCKS]; // the longest idle first
    int count;
    size_t bytes, limit;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_cache(void) { pthread_mutex_lock(&cache.lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache.lock); }

__attribute__((constructor)) static void hold_lock_across_fork(void) {
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

static block *block_of(void *data) { return (block *)((char *)data - HEADER_BYTES); }
static void unmap(block *unused) { munmap(unused, HEADER_BYTES + unused->capacity); }

static block *map(size_t capacity) {
    size_t length = HEADER_BYTES + capacity;
    block *fresh = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    madvise(fresh, length, MADV_HUGEPAGE);
#endif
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

// The latest block that wastes at most a quarter: it is the likeliest to be in the CPU's cache.
static block *reuse(size_t bytes) {
    block *found = NULL;
    lock_cache();
    for (int i = cache.count - 1; i >= 0 && !found; i--)
        if (cache.idle[i]->capacity >= bytes && cache.idle[i]->capacity - bytes <= bytes / 4)
            found = remove_idle(i);
    unlock_cache();
    return found;
}

static void *allocate(void *unused, size_t bytes) {
    (void)unused;
    block *found = reuse(bytes);
    if (!found)
        found = map(bytes);
    if (!found) {
        empty_cache();
        found = map(bytes);
    }
    return found ? (char *)found + HEADER_BYTES : NULL;
}

static void *allocate_zeroed(void *unused, size_t count, size_t size) {
    void *data = allocate(unused, count * size);
    return data ? memset(data, 0, count * size) : NULL;
}

static void release(void *unused, void *data, size_t bytes) {
    (void)unused;
    (void)bytes;
    if (!data)
        return;
    block *freed = block_of(data);
    lock_cache();
    bool kept = freed->capacity <= cache.limit;
    if (kept) {
        shrink_to(cache.limit - freed->capacity, MAX_BLOCKS - 1);
        cache.idle[cache.count++] = freed;
        cache.bytes += freed->capacity;
    }
    unlock_cache();
    if (!kept)
        unmap(freed);
}

static void *reallocate(void *unused, void *data, size_t bytes) {
    void *moved = allocate(unused, bytes);
    if (moved && data) {
        size_t capacity = block_of(data)->capacity;
        memcpy(moved, data, bytes < capacity ? bytes : capacity);
        release(unused, data, capacity);
    }
    return moved;
}

PyObject *cache_handler(void) {
    static PyDataMem_Handler handler = {
        "pylossops", 1, {NULL, allocate, allocate_zeroed, reallocate, release}};
    static PyObject *capsule;
    if (!capsule)
        capsule = PyCapsule_New(&handler, "mem_handler", NULL);
    return capsule;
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
    unlock_cache();
}

size_t cached_bytes(void) {
    lock_cache();
    size_t bytes = cache.bytes;
    unlock_cache();
    return bytes;
}
