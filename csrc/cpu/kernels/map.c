// A loop for each line of the op table.
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"
#include "math/elementwise.h"

typedef results formula_call(const lane in[], const lane fixed[]);

// `work` is a copy, as a store through an output could otherwise change any of it.
INLINE void map_loop(formula_call *formula, op_arity arity, int vectors, map_stretch work) {
    lane fixed[MAX_ATTRIBUTES];
    UNROLL
    for (int i = 0; i < arity.attributes; i++)
        fixed[i] = K(work.attributes[i]);

    for (int64_t offset = 0; offset < work.bytes; offset += vectors * VECTOR_BYTES) {
        lane in[MAX_INPUTS][INTERLEAVE];
        lane out[MAX_OUTPUTS][INTERLEAVE];
        UNROLL
        for (int i = 0; i < arity.arrays; i++)
            load_vectors(in[i], work.inputs[i] + offset, vectors);
        FOR_VECTORS(vectors) {
            lane operands[MAX_INPUTS];
            operands_of(operands, in, arity.arrays, v);
            results each = formula(operands, fixed);
            UNROLL
            for (int i = 0; i < arity.outputs; i++)
                out[i][v] = each.value[i];
        }
        UNROLL
        for (int i = 0; i < arity.outputs; i++)
            store_vectors(work.outputs[i] + offset, work.streams[i], out[i], vectors);
    }
}

#define DEFINE_MAP(name, vectors, ...)                                   \
    static void map_##name(const map_stretch *work) {                    \
        map_loop(apply_##name, (op_arity){__VA_ARGS__}, vectors, *work); \
    }

// clang-format off
#define ELEMENTWISE_OP(name, ...) DEFINE_MAP(name, INTERLEAVE, __VA_ARGS__)
ACTIVATION_OPS(ACTIVATION_OP)
TARGET_RULES(CHECK_OP)
BINARY_LOSSES(LOSS_OPS)
PADDLE_SIGMOID_LOSSES(LOSS_OPS)
#undef ELEMENTWISE_OP

// Interleaving the other losses would double this file's build time, and their sums have loss_sums.c.
#define ELEMENTWISE_OP(name, ...) DEFINE_MAP(name, 1, __VA_ARGS__)
TABLE_LOSSES(LOSS_OPS)
PADDLE_LOSSES(LOSS_OPS)
#undef ELEMENTWISE_OP
// clang-format on

#define ELEMENTWISE_OP(name, ...) map_##name,
const map_kernels KERNEL_TABLE(map) = {{ELEMENTWISE_OPS}};
