#include "cpu/strided.h"

#include "cpu/cpu.h"

// With constant steps, the compiler vectorises this.
#define COPY_EACH(to_step, from_step)   \
    for (int64_t i = 0; i < count; i++) \
        memcpy(to + i * (to_step), from + i * (from_step), (size_t)size);

// `size` is a constant wherever this is inlined, which makes each memcpy a single move.
INLINE void copy_run(char *restrict to, int64_t to_step, const char *restrict from,
                     int64_t from_step, int64_t count, int size) {
    if (count < 8) { // too short for a call or a vector
        COPY_EACH(to_step, from_step)
    } else if (to_step == size && from_step == size) {
        memcpy(to, from, (size_t)(count * size));
    } else if (to_step == size && from_step == 0) {
        char value[8];
        memcpy(value, from, (size_t)size);
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, value, (size_t)size);
    } else if (to_step == size && from_step == -size) {
        COPY_EACH(size, -size)
    } else if (to_step == size && from_step == 2 * size) {
        COPY_EACH(size, 2 * size)
    } else {
#pragma GCC unroll 4
        COPY_EACH(to_step, from_step)
    }
}

INLINE void walk_rows(const view *array, int64_t start, int64_t count, char *buffer, bool gathers,
                      int size) {
    int last = array->ndim - 1;
    int64_t index[MAX_DIMS];
    char *row = array->data;
    int64_t column = last ? start % array->shape[last] : start;
    int64_t rows_before = last ? start / array->shape[last] : 0;
    for (int axis = last - 1; axis >= 0; axis--) {
        index[axis] = rows_before % array->shape[axis];
        rows_before /= array->shape[axis];
        row += index[axis] * array->strides[axis];
    }
    int64_t step = array->strides[last];
    for (;; column = 0) {
        int64_t run = smaller(count, array->shape[last] - column);
        if (gathers)
            copy_run(buffer, size, row + column * step, step, run, size);
        else
            // NOLINTNEXTLINE(*NullPointerArithm): only an empty array has no data
            copy_run(row + column * step, step, buffer, size, run, size);
        buffer += run * size;
        count -= run;
        if (count == 0)
            return;
        for (int axis = last - 1; axis >= 0; axis--) {
            if (++index[axis] < array->shape[axis]) {
                row += array->strides[axis];
                break;
            }
            row -= (array->shape[axis] - 1) * array->strides[axis];
            index[axis] = 0;
        }
    }
}

INLINE void walk(const view *array, int64_t start, int64_t count, char *buffer, bool gathers) {
    switch (dtype_size(array->type)) {
    case 1: walk_rows(array, start, count, buffer, gathers, 1); break;
    case 2: walk_rows(array, start, count, buffer, gathers, 2); break;
    case 4: walk_rows(array, start, count, buffer, gathers, 4); break;
    default: walk_rows(array, start, count, buffer, gathers, 8); break;
    }
}

void gather_bytes(char *to, const view *array, int64_t start, int64_t count) {
    walk(array, start, count, to, true);
    if (array->swapped)
        swap_bytes(to, count, dtype_size(array->type));
}

void scatter_bytes(const view *array, int64_t start, int64_t count, char *from) {
    if (array->swapped)
        swap_bytes(from, count, dtype_size(array->type));
    walk(array, start, count, from, false);
}

enum { STAGED_ELEMENTS = 512 };

void read_reals(const kernel_set *kernels, char *to, const view *array, int64_t start,
                int64_t count) {
    if (array->type == kernels->compute) {
        gather_bytes(to, array, start, count);
        return;
    }
    const char *dense = dense_stretch(array, start, count);
    if (dense) {
        kernels->tiles->widen(to, dense, array->type, count);
        return;
    }
    _Alignas(64) char staged[STAGED_ELEMENTS * sizeof(double)];
    for (int64_t done = 0; done < count; done += STAGED_ELEMENTS) {
        int64_t part = smaller(STAGED_ELEMENTS, count - done);
        gather_bytes(staged, array, start + done, part);
        kernels->tiles->widen(to + done * dtype_size(kernels->compute), staged, array->type, part);
    }
}

const void *as_reals(context *ctx, const kernel_set *kernels, const view *array) {
    int size = dtype_size(kernels->compute);
    if (array->type == kernels->compute && view_is_run(array) &&
        (uintptr_t)array->data % (uintptr_t)size == 0)
        return array->data;
    char *copy = cpu_scratch(ctx, smaller(array->shape[0], INT64_MAX / 16) * size);
    if (copy)
        read_reals(kernels, copy, array, 0, array->shape[0]);
    return copy;
}

void write_reals(const kernel_set *kernels, const view *array, int64_t start, int64_t count,
                 const char *from) {
    char *dense = dense_stretch(array, start, count);
    if (dense) {
        kernels->tiles->narrow(dense, array->type, from, count);
        return;
    }
    _Alignas(64) char staged[STAGED_ELEMENTS * sizeof(double)];
    for (int64_t done = 0; done < count; done += STAGED_ELEMENTS) {
        int64_t part = smaller(STAGED_ELEMENTS, count - done);
        kernels->tiles->narrow(staged, array->type, from + done * dtype_size(kernels->compute),
                               part);
        scatter_bytes(array, start + done, part, staged);
    }
}
