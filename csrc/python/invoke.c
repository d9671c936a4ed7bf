// The path of every call: read the arguments, plan, find the destinations, run, return.
#include "cpu/float_mode.h"
#include "cpu/interrupts.h"
#include "cpu/result_cache.h"
#include "python/gpu.h"
#include "python/invocation.h"

// Below this many elements a call is over before another thread could make use of the GIL.
enum { RELEASES_GIL_FROM = 2048 };

// What a call without the GIL needs in order to run Python's signal handlers.
typedef struct {
    interrupts watch;
    PyThreadState *released;
    float_mode callers_mode;
} released_call;

static bool handle_signals(interrupts *watch) {
    released_call *call = (released_call *)watch;
    restore_float_mode(call->callers_mode);
    PyEval_RestoreThread(call->released);
    bool has_raised = PyErr_CheckSignals() != 0;
    call->released = PyEval_SaveThread();
    call->callers_mode = enter_kernel_mode();
    return has_raised;
}

static bool is_brief(const op_call *c) {
    return !gpu && view_size(&c->x->array) < RELEASES_GIL_FROM &&
           c->results[0].bytes < 8L * RELEASES_GIL_FROM &&
           (!c->transitions->given || view_size(&c->transitions->array) < RELEASES_GIL_FROM);
}

// Stopping a call in place would leave its input half overwritten. Only the main thread runs signal
// handlers, and at exit Python ends any other that asks for the GIL, whose job would vanish.
// Returns false if asking Python has raised.
static bool find_if_stoppable(op_call *c, bool *is_stoppable) {
    *is_stoppable = false;
    if (!c->op->may_be_long || c->in_place)
        return true;
    PyObject *answer = call_python("pylossops._runtime", "_is_main_thread", "()");
    *is_stoppable = answer == Py_True;
    Py_XDECREF(answer);
    return answer || fail(&c->failed, INTERRUPTED, "interrupted");
}

static bool run_op(invocation *call) {
    bool brief = is_brief(&call->c);
    bool is_stoppable = false;
    if (!brief && !find_if_stoppable(&call->c, &is_stoppable))
        return false;
    released_call own = {{handle_signals}, brief ? NULL : PyEval_SaveThread()};
    own.callers_mode = enter_kernel_mode();
    call->c.ctx.interrupts = is_stoppable ? &own.watch : NULL;
    bool done = execute(call);
    call->c.ctx.interrupts = NULL;
    restore_float_mode(own.callers_mode);
    if (own.released)
        PyEval_RestoreThread(own.released);
    return done;
}

// PyTorch, CuPy and DeviceArray free memory in the order of their own stream, so work queued there
// is safe without our help. Any other GPU memory has to be held until the work is done.
static bool hold_for_gpu(const invocation *call, int device, const array_handle *handle) {
    if (device == HOST)
        return true;
    context ctx = call->c.ctx;
    if (device != ctx.device)
        start_context(&ctx, backend_of(device), device, handle->stream, NULL);
    if (handle->origin != FOREIGN && handle->stream == ctx.stream)
        return true;
    return hold_until_done(call->c.op->name, &ctx, Py_NewRef(handle->owner));
}

static bool run_and_hold(invocation *call) {
    if (!gpu)
        return run_op(call) || raise_failure(call->c.op->name, &call->c.failed);
    if (!admit_to_gpus(call))
        return false;
    int devices[MAX_PARAMETERS] = {0}; // as they are before staging
    for (int i = 0; i < call->parameter_count; i++)
        devices[i] = holds_array(call, i) ? call->c.arguments[i].array.device : HOST;
    bool done = run_op(call);
    bool held = true;
    release_finished(false);
    for (int i = 0; i < call->parameter_count; i++)
        held = hold_for_gpu(call, devices[i], &call->inputs[i]) && held;
    for (int i = 0; i < call->output_count; i++)
        held = hold_for_gpu(call, call->outputs[i].array.device, &call->outputs[i].handle) && held;
    return done ? held : raise_failure(call->c.op->name, &call->c.failed);
}

static PyObject *returned_output(invocation *call, int index) {
    const destination *output = &call->outputs[index];
    if (call->dry_run)
        return spec_of(&call->c.results[index].array);
    if (!output->from_caller)
        return present_result(Py_NewRef(output->object), &call->c.results[index],
                              main_handle(call)->origin);
    return Py_NewRef(output->object);
}

static PyObject *returned_outputs(invocation *call) {
    if (call->output_count == 1)
        return returned_output(call, 0);
    PyObject *tuple = PyTuple_New(call->output_count);
    for (int i = 0; tuple && i < call->output_count; i++) {
        PyObject *item = returned_output(call, i);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

// Drops what a call has returned.
static bool succeeded(PyObject *returned) {
    Py_XDECREF(returned);
    return returned != NULL;
}

// Before the op runs, as a warning may be turned into an exception.
static bool warn_of_unused(const op_call *c) {
    for (int i = 0; i < c->warning_count; i++)
        if (!succeeded(
                call_python("pylossops._warnings", "warn", "(ss)", c->op->name, c->warnings[i])))
            return false;
    return true;
}

// Lets autograd notice that tensors given as `out` change. One that shares an input's memory
// survives an error, so it is marked `afterwards`. Any other may be written by a call that fails.
static bool mark_written(const invocation *call, bool afterwards) {
    for (int i = 0; i < call->output_count; i++) {
        const destination *output = &call->outputs[i];
        bool survives = output->overlaps_input || call->c.results[i].lies_over_input;
        if (output->from_caller && output->handle.origin == TORCH && survives == afterwards &&
            !succeeded(call_python("pylossops._interop", "mark_written", "(O)", output->object)))
            return false;
    }
    return true;
}

static bool prepare(invocation *call, PyObject *const values[], int parameters) {
    const op *chosen = call->c.op;
    return read_arguments(call, values, parameters) &&
           (chosen->plan(&call->c) || raise_failure(chosen->name, &call->c.failed)) &&
           choose_device(call, values[parameters + 1]) &&
           bind_destinations(call, values, values[parameters]);
}

static void release_arrays(invocation *call) {
    while (call->parameter_count > 0)
        Py_XDECREF(call->inputs[--call->parameter_count].owner);
    while (call->output_count > 0) {
        destination *output = &call->outputs[--call->output_count];
        Py_XDECREF(output->handle.owner);
        Py_XDECREF(output->object);
    }
}

PyObject *invoke(const op *chosen, PyObject *const values[], Py_ssize_t count, bool dry_run) {
    invocation call; // large, so only what is used gets filled in
    int parameters = start_call(&call.c, chosen);
    if (count != parameters + 2)
        return PyErr_Format(PyExc_TypeError, "%s(): got %zd arguments, expected %d", chosen->name,
                            count, parameters + 2);
    call.parameter_count = call.output_count = 0;
    call.dry_run = dry_run;
    bool done = prepare(&call, values, parameters);
    // Another library's allocator may have lacked the memory that we keep for reuse.
    if (!done && PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        release_arrays(&call);
        start_call(&call.c, chosen);
        done = free_idle_memory(chosen->name) && prepare(&call, values, parameters);
    }
    done = done && (call.dry_run || (warn_of_unused(&call.c) && mark_written(&call, false) &&
                                     run_and_hold(&call) && mark_written(&call, true)));
    PyObject *returned = done ? returned_outputs(&call) : NULL;
    release_arrays(&call);
    // The cache has just been given this call's results, when memory is short.
    if (!returned && PyErr_ExceptionMatches(PyExc_MemoryError))
        empty_cache();
    return returned;
}

bool free_idle_memory(const char *function) {
    empty_cache();
    return !gpu || empty_gpu_cache(function);
}
