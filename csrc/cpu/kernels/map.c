// A loop for each line of the op table.
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"
#include "math/elementwise.h"

typedef results formula_call(const lane in[], const lane fixed[]);

// `work` is a copy, as a store through an output could otherwise change any of it.
INLINE void map_loop(formula_call *formula, op_arity arity, map_stretch work) {
    lane fixed[MAX_ATTRIBUTES];
    UNROLL
    for (int i = 0; i < arity.attributes; i++)
        fixed[i] = K(work.attributes[i]);

    for (int64_t offset = 0; offset < work.bytes; offset += STEP_BYTES) {
        lane in[MAX_INPUTS][INTERLEAVE];
        lane out[MAX_OUTPUTS][INTERLEAVE];
        UNROLL
        for (int i = 0; i < arity.arrays; i++)
            load_step(in[i], work.inputs[i] + offset);
        FOR_EACH_VECTOR {
            lane operands[MAX_INPUTS];
            operands_of(operands, in, arity.arrays, v);
            results each = formula(operands, fixed);
            UNROLL
            for (int i = 0; i < arity.outputs; i++)
                out[i][v] = each.value[i];
        }
        UNROLL
        for (int i = 0; i < arity.outputs; i++)
            store_step(work.outputs[i] + offset, work.streams[i], out[i]);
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
