// Brings a call's arrays to the place where it runs, and its results back.
#include "python/gpu.h"
#include "python/invocation.h"

// Makes `array` a dense block of scratch memory in that place, with its axes in `order`.
static bool move_to_scratch(context *place, view *array, const int order[]) {
    array->swapped = false;
    array->device = place->device;
    int64_t bytes = lay_out_densely(array, order);
    if (bytes < 0)
        return fail(place->failed, MEMORY_ERROR, "an array is too large to copy");
    array->data = place->backend->scratch(place, bytes);
    return array->data != NULL;
}

static bool is_dense(const view *array, const int order[]) {
    view flat;
    view_flatten(&flat, array, array, order, array->ndim);
    return view_is_run(&flat);
}

// Only dense blocks cross between the host and a GPU, so either side may need a copy of its own.
static bool transfer(context *to_place, const view *to, context *from_place, const view *from) {
    if (view_size(to) == 0)
        return true;
    if (to->device == from->device)
        return to_place->backend->copy(to_place, to, from);
    int order[MAX_DIMS];
    stride_order(to, order);
    view sent;
    view received;
    view_assign(&sent, from);
    view_assign(&received, to);
    if (!is_dense(from, order) && !(move_to_scratch(from_place, &sent, order) &&
                                    from_place->backend->copy(from_place, &sent, from)))
        return false;
    if (!is_dense(to, order) && !move_to_scratch(to_place, &received, order))
        return false;

    int64_t bytes = view_size(to) * dtype_size(to->type);
    context host;
    start_context(&host, backend_of(HOST), HOST, NULL, to_place->failed);
    char *on_host = from->device == HOST ? sent.data
                    : to->device == HOST ? received.data
                                         : host.backend->scratch(&host, bytes);
    bool moved = on_host &&
                 (from->device == HOST || gpu->table.read(from_place, on_host, sent.data, bytes)) &&
                 (to->device == HOST || gpu->write(to_place, received.data, on_host, bytes));
    host.backend->finish(&host);
    return moved && (received.data == to->data || to_place->backend->copy(to_place, to, &received));
}

static void start_context_of(context *place, const view *array, const array_handle *handle,
                             failure *failed) {
    start_context(place, backend_of(array->device), array->device, handle->stream, failed);
}

static bool usable_in(const context *place, const view *array) {
    bool aligned = (uintptr_t)array->data % (uintptr_t)dtype_size(array->type) == 0;
    return array->device == place->device && (place->device == HOST || aligned);
}

static bool on_other_stream(const context *place, const view *array, const array_handle *handle) {
    return array->device == place->device && place->device != HOST &&
           handle->stream != place->stream;
}

// Holds an array's own stream back until our work is done, as that stream may use it next.
static bool hand_back(const context *place, const array_handle *handle) {
    context home;
    start_context(&home, place->backend, place->device, handle->stream, place->failed);
    return gpu->wait_for(&home, place->stream);
}

static bool stage_input(context *place, view *array, const array_handle *handle) {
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
    start_context_of(&origin, array, handle, place->failed);
    bool moved =
        move_to_scratch(place, &staged, order) && transfer(place, &staged, &origin, &source);
    moved &= origin.backend->finish(&origin);
    for (int axis = 0; axis < source.ndim; axis++) {
        staged.strides[axis] *= source.strides[axis] != 0;
        staged.shape[axis] = array->shape[axis];
    }
    view_assign(array, &staged);
    return moved;
}

static bool prepare_input(invocation *call, int index, bool *borrows_stream) {
    context *place = &call->c.place;
    view *array = &call->c.arguments[index].array;
    *borrows_stream = on_other_stream(place, array, &call->inputs[index]);
    if (*borrows_stream && !gpu->wait_for(place, call->inputs[index].stream))
        return false;
    return usable_in(place, array) || is_constant(call, index) ||
           stage_input(place, array, &call->inputs[index]);
}

static bool prepare_output(context *place, destination *output, view *written) {
    if (on_other_stream(place, &output->array, &output->handle) &&
        !gpu->wait_for(place, output->handle.stream))
        return false;
    view_assign(written, &output->array);
    output->staged |= !usable_in(place, &output->array);
    if (!output->staged)
        return true;
    int order[MAX_DIMS];
    stride_order(written, order);
    return move_to_scratch(place, written, order);
}

static bool deliver_output(context *place, const destination *output, const view *written) {
    bool delivered = true;
    if (output->staged) {
        context home;
        start_context_of(&home, &output->array, &output->handle, place->failed);
        context *writer = home.device == place->device ? place : &home;
        delivered = transfer(writer, &output->array, place, written);
        delivered &= home.backend->finish(&home);
    }
    return delivered && (!on_other_stream(place, &output->array, &output->handle) ||
                         hand_back(place, &output->handle));
}

bool execute(invocation *call) {
    context *place = &call->c.place;
    bool borrows_stream[MAX_PARAMETERS] = {false};
    bool fine = true;
    for (int i = 0; fine && i < call->parameter_count; i++)
        fine = !holds_array(call, i) || prepare_input(call, i, &borrows_stream[i]);
    for (int i = 0; fine && i < call->output_count; i++)
        fine = prepare_output(place, &call->outputs[i], &call->c.results[i].array);
    fine = fine && call->c.op->run(&call->c);
    for (int i = 0; fine && i < call->output_count; i++)
        fine = deliver_output(place, &call->outputs[i], &call->c.results[i].array);
    for (int i = 0; i < call->parameter_count; i++)
        fine &= !borrows_stream[i] || hand_back(place, &call->inputs[i]);
    return place->backend->finish(place) && fine;
}
