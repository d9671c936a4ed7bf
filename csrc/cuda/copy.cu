// Copies between strided arrays on one GPU.
#include "cuda/layout.cuh"

struct copy_plan {
    char *to;
    const char *from;
    int64_t size;
    int words; // in an element
    layout<2> joint;
};

template <class Word>
static __global__ void __launch_bounds__(BLOCK) copy_elements(copy_plan plan) {
    for (int64_t index = grid_thread(); index < plan.size; index += grid_threads()) {
        int64_t offsets[2];
        find_offsets(plan.joint, index, offsets);
        for (int i = 0; i < plan.words; i++)
            ((Word *)(plan.to + offsets[0]))[i] = ((const Word *)(plan.from + offsets[1]))[i];
    }
}

bool cuda_copy(context *ctx, const view *to, const view *from) {
    int order[MAX_DIMS];
    stride_order(to, order);
    const view *const arrays[] = {to, from};
    copy_plan plan = {to->data, from->data, view_size(to)};
    int size = dtype_size(to->type);
    int word = ((uintptr_t)to->data | (uintptr_t)from->data) % size ? 1 : size;
    plan.words = size / word;
    auto *kernel = word == 8   ? copy_elements<uint64_t>
                   : word == 4 ? copy_elements<uint32_t>
                   : word == 2 ? copy_elements<uint16_t>
                               : copy_elements<uint8_t>;
    int64_t blocks = grid_for(ctx, plan.size, 32);
    return blocks && plan_layout(ctx, &plan.joint, arrays, to, order, to->ndim) &&
           launch(ctx, kernel, blocks, plan);
}
