// All that the host code needs of the operating system. posix.c and windows.c each define it.
#pragma once

#include "core/failure.h"

#ifdef _WIN32
typedef void *mutex, *condition; // Windows's own are one pointer each
#define UNLOCKED NULL
#else
#include <pthread.h>
typedef pthread_mutex_t mutex;
typedef pthread_cond_t condition;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER
#endif

void lock_mutex(mutex *);
void unlock_mutex(mutex *);

// Also after a fork, whatever their state.
void reset_condition_and_mutex(condition *, mutex *);
void wait_on_condition(condition *, mutex *);
void signal_condition(condition *);

// The thread is never joined, and takes no signals.
bool start_thread(void *(*run)(void *), void *argument, size_t stack_bytes);

// Gives the core to any other thread that needs it.
void yield_briefly(void);

// Any of them may be NULL.
void call_around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

// How many CPUs the process may use, or 0 if Python's own count is right.
int count_allowed_cpus(void);

int64_t monotonic_nanoseconds(void);

// Pages that go back to the system when they are unmapped, or NULL.
void *map_pages(size_t bytes);
void unmap_pages(void *pages, size_t bytes);

// Fresh memory is faulted in several times faster in huge pages.
void advise_huge_pages(void *memory, size_t bytes);

// Whether the process has memory at all of these addresses.
bool is_mapped(const char *first, size_t bytes);

// Loads the CUDA kernels for good. `path` is in Python's file system encoding.
void *load_gpu_symbol(const char *path, const char *symbol, failure *);
