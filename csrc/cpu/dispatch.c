// Chooses among the builds of cpu/kernels/.
#include "cpu/kernels.h"

#define DECLARE_TABLE(type, name, build) extern const type name##_##build;
#define TABLE_ADDRESS(type, name, build) &name##_##build,
#define DEFINE_ISA(isa)                                       \
    KERNEL_TABLES(DECLARE_TABLE, isa##_32)                    \
    KERNEL_TABLES(DECLARE_TABLE, isa##_64)                    \
    static const kernel_set isa##_sets[] = {                  \
        {DT_FLOAT32, KERNEL_TABLES(TABLE_ADDRESS, isa##_32)}, \
        {DT_FLOAT64, KERNEL_TABLES(TABLE_ADDRESS, isa##_64)}, \
    };

DEFINE_ISA(generic)

// __builtin_cpu_supports also asks whether the operating system saves the registers.

#ifdef BUILT_avx2
DEFINE_ISA(avx2)

static const kernel_set *avx2_if_present(void) { // every CPU with AVX2 has F16C
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? avx2_sets : NULL;
}
#else
static const kernel_set *avx2_if_present(void) { return NULL; }
#endif

#ifdef BUILT_avx512
DEFINE_ISA(avx512)

static const kernel_set *avx512_if_present(void) {
    bool present = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return present ? avx512_sets : NULL;
}
#else
static const kernel_set *avx512_if_present(void) { return NULL; }
#endif

static const kernel_set *chosen = generic_sets;

const char *choose_isa(const char *cap) {
    const char *const names[] = {"avx512", "avx2", "generic"};
    const kernel_set *const sets[] = {avx512_if_present(), avx2_if_present(), generic_sets};
    bool allowed = cap == NULL;
    for (int i = 0; i < COUNT_OF(names); i++) {
        allowed = allowed || strcmp(cap, names[i]) == 0;
        if (allowed && sets[i]) {
            chosen = sets[i];
            return names[i];
        }
    }
    return NULL;
}

const kernel_set *kernels_for(dtype compute) { return &chosen[compute == DT_FLOAT64]; }
