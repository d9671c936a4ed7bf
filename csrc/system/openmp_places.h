// The CPUs that a Linux process had before OpenMP bound its threads.
#pragma once

#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
// Returns their count, or 0 if OpenMP is not set to bind.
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
