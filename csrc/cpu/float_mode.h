// The floating-point mode that kernels run in, whatever the caller's is: round to nearest, no
// traps, and subnormal inputs honoured.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned float_mode;

// x86 takes a slow path for each result that underflows, so those are flushed to 0.
static inline float_mode enter_kernel_mode(void) {
    float_mode before = _mm_getcsr();
    _mm_setcsr((before & _MM_EXCEPT_MASK) | _MM_MASK_MASK | _MM_FLUSH_ZERO_ON);
    return before;
}

static inline float_mode allow_subnormals(void) {
    float_mode before = _mm_getcsr();
    _mm_setcsr(before & ~(unsigned)_MM_FLUSH_ZERO_ON);
    return before;
}

static inline void restore_float_mode(float_mode before) { _mm_setcsr(before); }

#else
#include <fenv.h>

typedef fenv_t float_mode;

// arm64 has no such slow path, and its flush-to-zero would drop subnormal inputs too.
static inline float_mode enter_kernel_mode(void) {
    float_mode before;
    (void)fegetenv(&before);
    (void)fesetenv(FE_DFL_ENV);
    return before;
}

static inline float_mode allow_subnormals(void) { return enter_kernel_mode(); }

static inline void restore_float_mode(float_mode before) { (void)fesetenv(&before); }

#endif
