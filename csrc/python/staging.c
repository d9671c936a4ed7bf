// Copies a call's arrays to the device that it runs on, and its results back.
#include "ops/weights.h"
#include "python/gpu.h"
#include "python/invocation.h"

// Makes `array` a dense block of the context's scratch memory, with its axes in `order`.
static bool move_to_scratch(context *ctx, view *array, const int order[]) {
    array->swapped = false;
    array->device = ctx->device;
    int64_t bytes = lay_out_densely(array, order);
    if (bytes < 0)
        return fail(ctx->failed, MEMORY_ERROR, "an array is too large to copy");
    array->data = ctx->backend->scratch(ctx, bytes);
    return array->data != NULL;
}

static bool is_dense(const view *array, const int order[]) {
    view flat;
    view_flatten(&flat, array, array, order, array->ndim);
    return view_is_run(&flat);
}

// Only dense blocks cross between the host and a GPU, so either side may need a copy of its own.
static bool transfer(context *to_ctx, const view *to, context *from_ctx, const view *from) {
    if (view_size(to) == 0)
        return true;
    if (to->device == from->device)
        return to_ctx->backend->copy(to_ctx, to, from);
    int order[MAX_DIMS];
    stride_order(to, order);
    view sent;
    view received;
    view_assign(&sent, from);
    view_assign(&received, to);
    if (!is_dense(from, order) && !(move_to_scratch(from_ctx, &sent, order) &&
                                    from_ctx->backend->copy(from_ctx, &sent, from)))
        return false;
    if (!is_dense(to, order) && !move_to_scratch(to_ctx, &received, order))
        return false;

    int64_t bytes = view_size(to) * dtype_size(to->type);
    context host;
    start_context(&host, backend_of(HOST), HOST, NULL, to_ctx->failed);
    char *on_host = from->device == HOST ? sent.data
                    : to->device == HOST ? received.data
                                         : host.backend->scratch(&host, bytes);
    bool moved = on_host &&
                 (from->device == HOST || gpu->table.read(from_ctx, on_host, sent.data, bytes)) &&
                 (to->device == HOST || gpu->write(to_ctx, received.data, on_host, bytes));
    host.backend->finish(&host);
    return moved && (received.data == to->data || to_ctx->backend->copy(to_ctx, to, &received));
}

static void start_context_of(context *ctx, const view *array, const array_handle *handle,
                             failure *failed) {
    start_context(ctx, backend_of(array->device), array->device, handle->stream, failed);
}

static bool usable_in(const context *ctx, const view *array) {
    bool aligned = (uintptr_t)array->data % (uintptr_t)dtype_size(array->type) == 0;
    return array->device == ctx->device && (ctx->device == HOST || aligned);
}

static bool on_other_stream(const context *ctx, const view *array, const array_handle *handle) {
    return array->device == ctx->device && ctx->device != HOST && handle->stream != ctx->stream;
}

// Makes an array's own stream wait for the context's, as that stream may use the array next.
static bool make_owner_wait(const context *ctx, const array_handle *handle) {
    context owner;
    start_context(&owner, ctx->backend, ctx->device, handle->stream, ctx->failed);
    return gpu->wait_for(&owner, ctx->stream);
}

static bool stage_input(context *ctx, view *array, const array_handle *handle) {
    // Broadcast axes are not expanded.
    view source;
    view_assign(&source, array);
    for (int axis = 0; axis < source.ndim; axis++)
        if (source.strides[axis] == 0)
            source.shape[axis] = smaller(source.shape[axis], 1);
    int order[MAX_DIMS];
    stride_order(&source, order);
    view staged;
    view_assign(&staged, &source);
    context origin;
    start_context_of(&origin, array, handle, ctx->failed);
    bool moved = move_to_scratch(ctx, &staged, order) && transfer(ctx, &staged, &origin, &source);
    moved &= origin.backend->finish(&origin);
    for (int axis = 0; axis < source.ndim; axis++) {
        staged.strides[axis] *= source.strides[axis] != 0;
        staged.shape[axis] = array->shape[axis];
    }
    view_assign(array, &staged);
    return moved;
}

static bool prepare_input(invocation *call, int index, bool *borrows_stream) {
    context *ctx = &call->c.ctx;
    view *array = &call->c.arguments[index].array;
    *borrows_stream = on_other_stream(ctx, array, &call->inputs[index]);
    if (*borrows_stream && !gpu->wait_for(ctx, call->inputs[index].stream))
        return false;
    return usable_in(ctx, array) || is_constant(call, index) ||
           stage_input(ctx, array, &call->inputs[index]);
}

// Whether the op writes to scratch memory, which is then copied to the output.
static bool is_staged(const context *ctx, const destination *output) {
    return output->overlaps_input || !usable_in(ctx, &output->array);
}

static bool prepare_output(context *ctx, const destination *output, view *written) {
    if (on_other_stream(ctx, &output->array, &output->handle) &&
        !gpu->wait_for(ctx, output->handle.stream))
        return false;
    view_assign(written, &output->array);
    if (!is_staged(ctx, output))
        return true;
    int order[MAX_DIMS];
    stride_order(written, order);
    return move_to_scratch(ctx, written, order);
}

static bool write_back_output(context *ctx, const destination *output, const view *written) {
    bool delivered = true;
    if (is_staged(ctx, output)) {
        context owner;
        start_context_of(&owner, &output->array, &output->handle, ctx->failed);
        context *writer = owner.device == ctx->device ? ctx : &owner;
        delivered = transfer(writer, &output->array, ctx, written);
        delivered &= owner.backend->finish(&owner);
    }
    return delivered && (!on_other_stream(ctx, &output->array, &output->handle) ||
                         make_owner_wait(ctx, &output->handle));
}

bool execute(invocation *call) {
    context *ctx = &call->c.ctx;
    bool moves_inputs = ctx->device != HOST || call->has_gpu_input;
    bool borrows_stream[MAX_PARAMETERS] = {false};
    bool fine = true;
    for (int i = 0; moves_inputs && fine && i < call->parameter_count; i++)
        fine = !holds_array(call, i) || prepare_input(call, i, &borrows_stream[i]);
    for (int i = 0; fine && i < call->output_count; i++)
        fine = prepare_output(ctx, &call->outputs[i], &call->c.results[i].array);
    fine = fine && run_rescaling_weights(&call->c, call->c.op->run);
    for (int i = 0; fine && i < call->output_count; i++)
        fine = write_back_output(ctx, &call->outputs[i], &call->c.results[i].array);
    for (int i = 0; moves_inputs && i < call->parameter_count; i++)
        fine &= !borrows_stream[i] || make_owner_wait(ctx, &call->inputs[i]);
    return ctx->backend->finish(ctx) && fine;
}
