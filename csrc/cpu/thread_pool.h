// The thread pool. It starts on first use, and again in the child of a fork.
#pragma once

#include "system/system.h"

enum { MAX_THREADS = 256 };

void set_thread_limit(int limit);
int thread_limit(void);

// How many threads to ask `parallel_for` for.
int threads_for(int64_t chunks);

// `thread` is below the count given to `parallel_for`, and differs between tasks that run at once.
typedef void chunk_task(void *job, int64_t chunk, int thread);

// Runs the task for each chunk, in any order. The caller takes the first, and all of them if the
// pool is busy or no thread can be created.
void parallel_for(int64_t chunks, int threads, chunk_task *task, void *job);
