// One kernel for every elementwise op, dtype and layout, with a thread for each element.
#pragma once

#include "cuda/layout.cuh"
#include "cuda/map/ops.cuh"

namespace {

struct general_plan : map_plan {
    elementwise_op op;
    operand inputs[MAX_INPUTS], outputs[STORED_OUTPUTS];
    layout<OPERANDS> joint;
};

__global__ void __launch_bounds__(BLOCK, 1) map_general(general_plan plan) {
    if (is_skipped(plan.totals))
        return;
    lane fixed[MAX_ATTRIBUTES];
    load_attributes<true>(plan, fixed);
    totals own = no_totals();
    NO_UNROLL
    for (int64_t index = grid_thread(); index < plan.size; index += grid_threads()) {
        int64_t offsets[OPERANDS];
        find_offsets(plan.joint, index, offsets);
        lane in[MAX_INPUTS];
        UNROLL
        for (int k = 0; k < MAX_INPUTS; k++) {
            const operand &input = plan.inputs[k];
            in[k] = input.data ? load_element(input.data + offsets[k], input.type) : input.constant;
        }
        results result = {};
        real count = 0;
        switch (plan.op) {
#define ELEMENTWISE_OP(name, ...)                     \
    case OP_##name:                                   \
        if constexpr (is_built<OP_##name>) {          \
            result = apply_##name(in, fixed);         \
            count = true_count<OP_##name>(in, fixed); \
        }                                             \
        break;
            ELEMENTWISE_OPS
#undef ELEMENTWISE_OP
        default: break;
        }
        UNROLL
        for (int k = 0; k < STORED_OUTPUTS; k++) {
            const operand &output = plan.outputs[k];
            if (output.data)
                store_element(output.data + offsets[MAX_INPUTS + k], output.type, result.value[k]);
        }
        if (!plan.totals.parts)
            continue;
        add_term(&own.sum, result.value[0]);
        count_item(&own, count, is_nan(count), index);
    }
    leave_part(plan.totals, own);
}

} // namespace
