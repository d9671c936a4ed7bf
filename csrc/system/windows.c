// Windows on x86-64.
#include "system/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

void lock_mutex(mutex *lock) { AcquireSRWLockExclusive((SRWLOCK *)lock); }
void unlock_mutex(mutex *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }
void reset_condition_and_mutex(condition *event, mutex *lock) { *event = *lock = NULL; }

void wait_on_condition(condition *event, mutex *lock) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)event, (SRWLOCK *)lock, INFINITE, 0);
}

void signal_condition(condition *event) { WakeConditionVariable((CONDITION_VARIABLE *)event); }

// The two types of function differ only in a result that nothing reads.
bool start_thread(void *(*run)(void *), void *argument, size_t stack_bytes) {
    HANDLE thread = CreateThread(NULL, stack_bytes, (LPTHREAD_START_ROUTINE)(void (*)(void))run,
                                 argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle(thread);
}

void yield_briefly(void) { SwitchToThread(); }

void call_around_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}

// The masks cover only one group of 64 CPUs, so they count only if the process has been narrowed.
int count_allowed_cpus(void) {
    DWORD_PTR own = 0;
    DWORD_PTR all = 0;
    bool is_narrowed = GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != all;
    return is_narrowed ? __builtin_popcountll(own) : 0;
}

int64_t monotonic_nanoseconds(void) {
    LARGE_INTEGER ticks;
    LARGE_INTEGER rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (int64_t)((double)ticks.QuadPart * 1e9 / (double)rate.QuadPart);
}

void *map_pages(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

// Large pages need a privilege that users lack.
void advise_huge_pages(void *memory, size_t bytes) { (void)memory, (void)bytes; }

bool is_mapped(const char *first, size_t bytes) {
    MEMORY_BASIC_INFORMATION region;
    for (const char *at = first; at < first + bytes;
         at = (char *)region.BaseAddress + region.RegionSize)
        if (!VirtualQuery(at, &region, sizeof region) || region.State != MEM_COMMIT)
            return false;
    return true;
}

void *load_gpu_symbol(const char *path, const char *symbol, failure *failed) {
    (void)symbol;
    fail(failed, CUDA_ERROR, "cannot load %s: the GPU kernels need Linux", path);
    return NULL;
}
