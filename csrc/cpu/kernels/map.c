// A loop for each line of the op table.
#include "cpu/kernels.h"
#include "math/elementwise.h"

// A formula is one long chain of dependent steps. Working on several vectors fills its gaps.
enum { INTERLEAVE = VECTOR_BYTES == 32 ? 4 : 2, STEP_BYTES = INTERLEAVE * VECTOR_BYTES };
// Long formulas issue loads too rarely for the hardware prefetcher to run far enough ahead. That
// was seen with AVX-512; on an AVX2 EPYC, prefetching instead slowed short formulas by half.
enum { PREFETCHES = VECTOR_BYTES == 64, PREFETCH_BYTES = 2048 };

typedef results formula_call(const lane in[], const lane fixed[]);

INLINE void prefetch_step(const char *step) {
    UNROLL
    for (int line = 0; PREFETCHES && line < STEP_BYTES; line += 64)
        __builtin_prefetch(step + line + PREFETCH_BYTES);
}

INLINE void store_step(char *to, bool streams, const results out[], int which) {
    if (streams) {
        UNROLL
        for (int v = 0; v < INTERLEAVE; v++)
            store_streaming(to + v * VECTOR_BYTES, out[v].value[which]);
        return;
    }
    prefetch_step(to);
    UNROLL
    for (int v = 0; v < INTERLEAVE; v++)
        store(to + v * VECTOR_BYTES, out[v].value[which]);
}

// `work` is a copy, as a store through an output could otherwise change any of it.
INLINE void map_loop(formula_call *formula, op_arity arity, map_stretch work) {
    lane fixed[MAX_ATTRIBUTES];
    UNROLL
    for (int i = 0; i < arity.attributes; i++)
        fixed[i] = K(work.attributes[i]);

    for (int64_t offset = 0; offset < work.bytes; offset += STEP_BYTES) {
        lane in[INTERLEAVE][MAX_INPUTS];
        results out[INTERLEAVE];
        UNROLL
        for (int i = 0; i < arity.arrays; i++) {
            prefetch_step(work.inputs[i] + offset);
            UNROLL
            for (int v = 0; v < INTERLEAVE; v++)
                in[v][i] = load(work.inputs[i] + offset + v * VECTOR_BYTES);
        }
        UNROLL
        for (int v = 0; v < INTERLEAVE; v++)
            out[v] = formula(in[v], fixed);
        UNROLL
        for (int i = 0; i < arity.outputs; i++)
            store_step(work.outputs[i] + offset, work.streams[i], out, i);
    }
}

#define ELEMENTWISE_OP(name, ...)                               \
    static void map_##name(const map_stretch *work) {           \
        map_loop(apply_##name, (op_arity){__VA_ARGS__}, *work); \
    }
ELEMENTWISE_OPS
#undef ELEMENTWISE_OP

#define ELEMENTWISE_OP(name, ...) map_##name,
const map_kernels KERNEL_TABLE(map) = {{ELEMENTWISE_OPS}};
