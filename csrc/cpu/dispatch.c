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

#ifdef __x86_64__
#include <cpuid.h>

// The registers that the operating system saves. macOS adds AVX-512's only when they are first
// used.
enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6 };
#ifdef __APPLE__
#define ZMM_STATE YMM_STATE
#endif

// The arguments of cpu_has. tests/avx512_stand_in replaces them.
#ifndef AVX512_NEEDS
#define AVX512_NEEDS bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL, ZMM_STATE
#endif

// As zig builds it, __builtin_cpu_supports always says no. `features` are of CPUID's leaf 7.
INLINE bool cpu_has(unsigned features, unsigned registers) {
    const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
    unsigned a, b, c, d; // NOLINT(readability-isolate-declaration)
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics)
        return false;
    // NOLINTNEXTLINE(portability-no-assembler): its intrinsic needs a build for XSAVE
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & registers) == registers && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
           (b & features) == features;
}
#endif

#ifdef BUILT_avx2
DEFINE_ISA(avx2)

static const kernel_set *avx2_if_present(void) {
    return cpu_has(bit_AVX2, YMM_STATE) ? avx2_sets : NULL;
}
#else
static const kernel_set *avx2_if_present(void) { return NULL; }
#endif

#ifdef BUILT_avx512
DEFINE_ISA(avx512)

static const kernel_set *avx512_if_present(void) {
    return cpu_has(AVX512_NEEDS) ? avx512_sets : NULL;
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
