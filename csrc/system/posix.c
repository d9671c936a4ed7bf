// Linux and macOS.
#define _GNU_SOURCE // NOLINT(*-reserved-identifier,cert-dcl*): for CPU affinity
#include "system/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __linux__
#include "system/openmp_places.h"

int count_allowed_cpus(void) { return unbound_cpus(&(cpu_set_t){0}); }

static void undo_binding(pthread_t thread) {
    cpu_set_t cpus;
    if (unbound_cpus(&cpus))
        (void)pthread_setaffinity_np(thread, sizeof cpus, &cpus);
}
#else
int count_allowed_cpus(void) { return 0; }
static void undo_binding(pthread_t thread) { (void)thread; }
#endif

void lock_mutex(mutex *lock) { pthread_mutex_lock(lock); }
void unlock_mutex(mutex *lock) { pthread_mutex_unlock(lock); }

void reset_condition_and_mutex(condition *event, mutex *lock) {
    pthread_mutex_init(lock, NULL);
    pthread_cond_init(event, NULL);
}

void wait_on_condition(condition *event, mutex *lock) { pthread_cond_wait(event, lock); }
void signal_condition(condition *event) { pthread_cond_signal(event); }

bool start_thread(void *(*run)(void *), void *argument, size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    // Signals are for Python's threads. A new thread inherits this mask.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    if (started)
        undo_binding(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void yield_briefly(void) { sched_yield(); }

void call_around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

int64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void *map_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void unmap_pages(void *pages, size_t bytes) { munmap(pages, bytes); }

static size_t offset_in_page(const void *address) {
    return (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
}

void advise_huge_pages(void *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t offset = offset_in_page(memory);
    madvise((char *)memory - offset, offset + bytes, MADV_HUGEPAGE);
#else
    (void)memory, (void)bytes;
#endif
}

bool is_mapped(const char *first, size_t bytes) {
    size_t offset = offset_in_page(first);
    return msync((char *)first - offset, offset + bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

void *load_gpu_symbol(const char *path, const char *symbol, failure *failed) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *found = library ? dlsym(library, symbol) : NULL;
    if (!found)
        fail(failed, CUDA_ERROR, "cannot load the kernels: %s", dlerror());
    return found;
}
