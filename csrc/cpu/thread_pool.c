#include "cpu/thread_pool.h"

#include "cpu/float_mode.h"

#include <stdatomic.h>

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
    mutex lock;
    condition wake;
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
    yield_briefly();
}

static void wait_for_job(worker *own) {
    int64_t deadline = monotonic_nanoseconds() + SPIN_NANOSECONDS;
    while (own->state == IDLE && monotonic_nanoseconds() < deadline)
        spin_while(own, IDLE);
    if (own->state != IDLE)
        return;
    lock_mutex(&own->lock);
    own->asleep = true;
    // One wait only: if the job is gone by then, more calls are likely, so spin again.
    if (own->state == IDLE)
        wait_on_condition(&own->wake, &own->lock);
    own->asleep = false;
    unlock_mutex(&own->lock);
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

static bool start_worker(worker *own) {
    own->state = IDLE;
    own->asleep = false;
    reset_condition_and_mutex(&own->wake, &own->lock);
    return start_thread(work, own, WORKER_STACK_BYTES);
}

static void forget_workers(void) {
    pool.started = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    call_around_fork(NULL, NULL, forget_workers);
}

static void assign(worker *other) {
    other->state = ASSIGNED;
    if (other->asleep) {
        lock_mutex(&other->lock);
        unlock_mutex(&other->lock); // now it is waiting, or has seen the job
        signal_condition(&other->wake);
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
