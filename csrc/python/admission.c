// Whether a call can use its GPUs now. This is checked before any work is queued, so that a
// refusal leaves a CUDA graph capture as it was.
#include "python/gpu.h"
#include "python/invocation.h"

static bool check_array_usable(invocation *call, bool captured, const char *name, const view *array,
                               const array_handle *handle) {
    const char *function = call->c.op->name;
    const context *ctx = &call->c.ctx;
    if (array->device == ctx->device && (array->device == HOST || handle->stream == ctx->stream))
        return true;
    if (!captured)
        return array->device == HOST ||
               (require_gpu(function, array->device) &&
                require_no_capture(function, gpu, array->device, handle->stream));
    // A replay would repeat neither the copy nor the wait for the other stream.
    const char *where = array->device == HOST          ? "the host"
                        : array->device != ctx->device ? "another GPU"
                                                       : "another stream";
    fail(ctx->failed, CUDA_ERROR,
         "%s is on %s while a CUDA graph is being captured, expected an array of the same library "
         "and GPU as %s",
         name, where, name_of(call->c.x));
    return raise_failure(function, ctx->failed);
}

bool admit_to_gpus(invocation *call) {
    const char *function = call->c.op->name;
    context *ctx = &call->c.ctx;
    bool captured = false;
    if (ctx->device != HOST) {
        if (!gpu->check_device(ctx) || !gpu->find_capture(ctx, &captured))
            return raise_failure(function, ctx->failed);
        if (!captured && !require_no_capture(function, gpu, HOST, NULL))
            return false;
    }
    if (captured && call->c.validate->integer) {
        fail(ctx->failed, CUDA_ERROR,
             "checking values waits for the GPU, which cannot be done while a CUDA graph is being "
             "captured; it needs validate=False");
        return raise_failure(function, ctx->failed);
    }
    bool fine = true;
    for (int i = 0; fine && i < call->parameter_count; i++)
        fine = !holds_array(call, i) || is_constant(call, i) ||
               check_array_usable(call, captured, name_of(&call->c.arguments[i]),
                                  &call->c.arguments[i].array, &call->inputs[i]);
    for (int i = 0; fine && i < call->output_count; i++)
        fine = check_array_usable(call, captured, "out", &call->outputs[i].array,
                                  &call->outputs[i].handle);
    return fine;
}
