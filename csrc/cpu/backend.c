// The CPU's table, and its memory.
#include "cpu/cpu.h"
#include "cpu/result_cache.h"
#include "cpu/strided.h"

#include <stdlib.h>

void *cpu_scratch(context *ctx, int64_t bytes) {
    if (!scratch_has_room(ctx))
        return NULL;
    char *block = malloc((size_t)bytes + CACHE_LINE);
    if (!block) {
        empty_cache();
        block = malloc((size_t)bytes + CACHE_LINE);
    }
    if (!track_scratch(ctx, block)) {
        fail(ctx->failed, MEMORY_ERROR, "cannot allocate %lld bytes", (long long)bytes);
        return NULL;
    }
    return block + bytes_to_cache_line(block);
}

static bool cpu_finish(context *ctx) {
    while (ctx->scratch_count > 0)
        free(ctx->scratch[--ctx->scratch_count]);
    return true;
}

static bool cpu_read(context *ctx, void *host, const void *memory, int64_t bytes) {
    (void)ctx;
    memcpy(host, memory, (size_t)bytes);
    return true;
}

static bool cpu_copy(context *ctx, const view *to, const view *from) {
    (void)ctx;
    int order[MAX_DIMS];
    stride_order(to, order);
    view flat_to;
    view flat_from;
    view_flatten(&flat_to, to, to, order, to->ndim);
    view_flatten(&flat_from, from, to, order, to->ndim);
    _Alignas(64) char staged[8192];
    int64_t step = (int64_t)sizeof staged / dtype_size(to->type);
    int64_t size = view_size(to);
    for (int64_t done = 0; done < size; done += step) {
        gather_bytes(staged, &flat_from, done, smaller(step, size - done));
        scatter_bytes(&flat_to, done, smaller(step, size - done), staged);
    }
    return true;
}

void store_element(char *element, dtype type, bool swapped, double value) {
    float single = (float)value;
    uint16_t half = type == DT_FLOAT16 ? to_float16(single) : to_bfloat16(single);
    switch (type) {
    case DT_FLOAT64: memcpy(element, &value, sizeof value); break;
    case DT_FLOAT32: memcpy(element, &single, sizeof single); break;
    default: memcpy(element, &half, sizeof half); break;
    }
    if (swapped)
        swap_bytes(element, 1, dtype_size(type));
}

static bool cpu_map(context *ctx, const map_job *job) {
    chunk_totals unused;
    return cpu_map_totals(ctx, job, 0, NULL, &unused);
}

static bool cpu_labels(context *ctx, const label_job *job) {
    return kernels_for(job->compute)->labels->run(ctx, job);
}

static bool cpu_softmax_dice(context *ctx, const softmax_dice_job *job) {
    return kernels_for(job->softmax.compute)->softmax_dice->run(ctx, job);
}

static bool cpu_ssim(context *ctx, const ssim_job *job) {
    return kernels_for(job->compute)->ssim->run(ctx, job);
}

static bool cpu_crf(context *ctx, const crf_job *job) {
    return kernels_for(DT_FLOAT64)->crf->run(ctx, job);
}

const backend cpu_backend = {
    .scratch = cpu_scratch,
    .finish = cpu_finish,
    .read = cpu_read,
    .copy = cpu_copy,
    .map = cpu_map,
    .loss = cpu_loss,
    .labels = cpu_labels,
    .rows = cpu_rows,
    .multi_label = cpu_multi_label,
    .softmax_dice = cpu_softmax_dice,
    .ssim = cpu_ssim,
    .sequences = cpu_sequences,
    .crf = cpu_crf,
    .pooling = cpu_pooling,
    .pooling_grad = cpu_pooling_grad,
};
