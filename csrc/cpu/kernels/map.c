// A loop for each line of the op table.
#include "cpu/kernels.h"
#include "math/elementwise.h"

// A formula is one long chain of dependent steps. Working on two vectors at once fills its gaps.
enum { INTERLEAVE = 2, STEP_BYTES = INTERLEAVE * VECTOR_BYTES };
// Long formulas issue loads too rarely for the hardware prefetcher to run far enough ahead.
enum { PREFETCH_BYTES = 1024 };

typedef results formula_call(const lane in[], const lane fixed[]);

INLINE void map_vectors(formula_call *formula, op_arity arity, const char *const inputs[],
                        char *const outputs[], const lane fixed[], int64_t offset, int vectors) {
    results out[INTERLEAVE];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        lane in[MAX_INPUTS];
        UNROLL
        for (int i = 0; i < arity.arrays; i++)
            in[i] = load(inputs[i] + offset + (int64_t)v * VECTOR_BYTES);
        out[v] = formula(in, fixed);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        UNROLL
        for (int i = 0; i < arity.outputs; i++)
            store(outputs[i] + offset + (int64_t)v * VECTOR_BYTES, out[v].value[i]);
    }
}

INLINE void prefetch_step(const char *operand, int64_t offset) {
    UNROLL
    for (int line = 0; line < STEP_BYTES; line += 64)
        __builtin_prefetch(operand + offset + line + PREFETCH_BYTES);
}

INLINE void map_loop(formula_call *formula, op_arity arity, const char *const inputs[],
                     char *const outputs[], const double attributes[], int64_t bytes) {
    // Local copies, as a store through an output could otherwise change any of them.
    const char *from[MAX_INPUTS];
    char *to[MAX_OUTPUTS];
    lane fixed[MAX_ATTRIBUTES];
    UNROLL
    for (int i = 0; i < arity.arrays; i++)
        from[i] = inputs[i];
    UNROLL
    for (int i = 0; i < arity.outputs; i++)
        to[i] = outputs[i];
    UNROLL
    for (int i = 0; i < arity.attributes; i++)
        fixed[i] = K(attributes[i]);

    for (int64_t offset = 0; offset < bytes; offset += STEP_BYTES) {
        UNROLL
        for (int i = 0; i < arity.arrays; i++)
            prefetch_step(from[i], offset);
        UNROLL
        for (int i = 0; i < arity.outputs; i++)
            prefetch_step(to[i], offset);
        map_vectors(formula, arity, from, to, fixed, offset, INTERLEAVE);
    }
}

#define DEFINE_KERNEL(formula, arrays, attributes, outputs) \
    INLINE results call_##formula(const lane in[], const lane fixed[]) { \
        (void)fixed; \
        return APPLY(formula, arrays, attributes, outputs, in, fixed); \
    } \
    static void map_##formula(const char *const from[], char *const to[], const double fixed[], \
                              int64_t bytes) { \
        map_loop(call_##formula, (op_arity){arrays, attributes, outputs}, from, to, fixed, bytes); \
    }
ELEMENTWISE_OPS(DEFINE_KERNEL)

#define KERNEL_NAME(formula, arrays, attributes, outputs) map_##formula,
const map_kernels KERNEL_TABLE(map) = {{ELEMENTWISE_OPS(KERNEL_NAME)}};
