#define _GNU_SOURCE // NOLINT(*-reserved-identifier,cert-dcl*): for CPU affinity
#include "cpu/thread_pool.h"

#include "cpu/float_mode.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Waking a thread costs tens of microseconds, so a worker spins this long before it sleeps.
enum { SPIN_NANOSECONDS = 200000, WORKER_STACK_BYTES = 1 << 20 };

typedef enum { IDLE, ASSIGNED, WORKING } worker_state;

// Worker 0 is the caller. Each worker starts on its own range of chunks, so that repeated calls
// find their data in the same core's cache, and then steals from the others.
typedef struct {
    _Alignas(128) _Atomic int64_t next_chunk;
    int64_t end_chunk;
    _Atomic worker_state state;
    atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

static atomic_int limit = 1;

static struct {
    worker workers[MAX_THREADS];
    atomic_bool busy; // whoever sets this owns the fields below
    int started;      // workers, beside the caller
    int threads;
    chunk_task *task;
    void *job;
} pool;

void set_thread_limit(int new_limit) { limit = new_limit; }
int thread_limit(void) { return limit; }
int threads_for(int64_t chunks) { return (int)smaller(smaller(limit, MAX_THREADS), chunks); }

static void run_chunks(int thread) {
    for (int step = 0; step < pool.threads; step++) {
        worker *owner = &pool.workers[(thread + step) % pool.threads];
        while (owner->next_chunk < owner->end_chunk) {
            int64_t chunk = owner->next_chunk++;
            if (chunk < owner->end_chunk)
                pool.task(pool.job, chunk, thread);
        }
    }
}

int64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void yield_briefly(void) { sched_yield(); }

// A short wait that gives the core to any other thread that needs it.
static void spin_while(worker *watched, worker_state state) {
    for (int i = 0; i < 64; i++) {
        if (watched->state != state)
            return;
#if defined(__x86_64__)
        _mm_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
    sched_yield();
}

static void wait_for_job(worker *own) {
    int64_t deadline = monotonic_nanoseconds() + SPIN_NANOSECONDS;
    while (own->state == IDLE && monotonic_nanoseconds() < deadline)
        spin_while(own, IDLE);
    if (own->state != IDLE)
        return;
    pthread_mutex_lock(&own->lock);
    own->asleep = true;
    // One wait only: if the job is gone by then, more calls are likely, so spin again.
    if (own->state == IDLE)
        pthread_cond_wait(&own->wake, &own->lock); // NOLINT(bugprone-spuriously-wake-up-functions)
    own->asleep = false;
    pthread_mutex_unlock(&own->lock);
}

static void *work(void *own_slot) {
    worker *own = own_slot;
    (void)enter_kernel_mode();
    for (;;) {
        wait_for_job(own);
        worker_state assigned = ASSIGNED;
        if (atomic_compare_exchange_strong(&own->state, &assigned, WORKING)) {
            run_chunks((int)(own - pool.workers));
            own->state = IDLE;
        }
    }
    return NULL;
}

#ifdef __linux__
static bool asks_for_binding(const char *variable) {
    const char *value = getenv(variable); // NOLINT(concurrency-mt-unsafe)
    return value && *value && !strcasestr(value, "false") && !strcasestr(value, "disabled") &&
           !strcasestr(value, "none");
}

// Adds the CPUs of every "place" of an OpenMP runtime, if `own` is its first.
static void add_places(void *runtime, const cpu_set_t *own, cpu_set_t *all) {
    int (*places)(void) = (int (*)(void))dlsym(runtime, "omp_get_num_places");
    int (*size)(int) = (int (*)(int))dlsym(runtime, "omp_get_place_num_procs");
    void (*list)(int, int *) = (void (*)(int, int *))dlsym(runtime, "omp_get_place_proc_ids");
    cpu_set_t seen = {0};
    for (int i = 0; places && size && list && i < places() && size(i) <= CPU_SETSIZE; i++) {
        int cpus[CPU_SETSIZE];
        list(i, cpus);
        for (int left = size(i); left > 0; left--)
            CPU_SET((size_t)cpus[left - 1], &seen);
        if (i == 0 && !CPU_EQUAL(&seen, own))
            return;
    }
    CPU_OR(all, all, &seen);
}

// OpenMP binds the thread that loads it to its first place, and new threads inherit that. Its list
// of places is then the only record of what the process was given. Any other mask is the user's.
static int unbound_cpus(cpu_set_t *all) {
    cpu_set_t own;
    if (!(asks_for_binding("OMP_PROC_BIND") || asks_for_binding("OMP_PLACES") ||
          asks_for_binding("GOMP_CPU_AFFINITY") || asks_for_binding("KMP_AFFINITY")) ||
        sched_getaffinity(0, sizeof own, &own) != 0)
        return 0;
    *all = own;
    // Asking would start a runtime that binds on first use, so a thread with every CPU does not.
    bool narrowed = CPU_COUNT(&own) < sysconf(_SC_NPROCESSORS_ONLN);
    FILE *maps = narrowed ? fopen("/proc/self/maps", "re") : NULL;
    for (char line[4200]; maps && fgets(line, sizeof line, maps);) {
        *strchrnul(line, '\n') = 0;
        if (!strstr(line, "/libgomp") && !strstr(line, "/libiomp") && !strstr(line, "/libomp"))
            continue;
        void *runtime = dlopen(strchr(line, '/'), RTLD_LAZY | RTLD_NOLOAD); // NOLINT(*Taint)
        if (runtime) // It was already loaded, and stays so: its threads may be running.
            add_places(runtime, &own, all);
    }
    return !maps || fclose(maps) == 0 ? CPU_COUNT(all) : 0;
}

int unbound_cpu_count(void) { return unbound_cpus(&(cpu_set_t){0}); }

static void set_affinity(pthread_t thread) {
    cpu_set_t cpus;
    if (unbound_cpus(&cpus))
        (void)pthread_setaffinity_np(thread, sizeof cpus, &cpus);
}
#else
int unbound_cpu_count(void) { return 0; }
static void set_affinity(pthread_t thread) { (void)thread; }
#endif

static bool start_worker(worker *own) {
    own->state = IDLE;
    own->asleep = false;
    pthread_mutex_init(&own->lock, NULL);
    pthread_cond_init(&own->wake, NULL);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    // Signals are for Python's threads. A new thread inherits this mask.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, work, own) == 0;
    if (started)
        set_affinity(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static void forget_workers(void) {
    pool.started = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

static void assign(worker *other) {
    other->state = ASSIGNED;
    if (other->asleep) {
        pthread_mutex_lock(&other->lock);
        pthread_mutex_unlock(&other->lock); // now it is waiting, or has seen the job
        pthread_cond_signal(&other->wake);
    }
}

// Waits for a worker to finish, or cancels its assignment if it has not begun.
static void join_or_cancel(worker *other) {
    worker_state assigned = ASSIGNED;
    if (atomic_compare_exchange_strong(&other->state, &assigned, IDLE))
        return;
    while (other->state == WORKING)
        spin_while(other, WORKING);
}

void parallel_for(int64_t chunks, int threads, chunk_task *task, void *job) {
    if (threads <= 1 || chunks <= 1 || atomic_exchange(&pool.busy, true)) {
        for (int64_t chunk = 0; chunk < chunks; chunk++)
            task(job, chunk, 0);
        return;
    }
    while (pool.started < threads - 1 && start_worker(&pool.workers[pool.started + 1]))
        pool.started++;
    threads = (int)smaller(smaller(threads, chunks), pool.started + 1);
    pool.threads = threads;
    pool.task = task;
    pool.job = job;
    for (int i = 0; i < threads; i++) {
        pool.workers[i].next_chunk = chunks * i / threads;
        pool.workers[i].end_chunk = chunks * (i + 1) / threads;
    }
    pool.workers[0].next_chunk = 1;
    for (int i = 1; i < threads; i++)
        assign(&pool.workers[i]);
    task(job, 0, 0);
    run_chunks(0);
    for (int i = 1; i < threads; i++)
        join_or_cancel(&pool.workers[i]);
    pool.busy = false;
}
