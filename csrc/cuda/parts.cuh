// The files with hundreds of kernels are compiled in PARTS parts, so that several cores can share
// the work. Part number PART has every PARTS-th op. setup.py defines both.
#pragma once

#include "cuda/runtime.cuh"

#include <type_traits>

// A kernel as one file hands it to another, since the type of its plan is local to each file.
typedef void any_kernel();

// Returns find(part), with the op's part as a compile-time constant.
template <int COUNT, int CANDIDATE = 0, class Find> any_kernel *find_in_part(int op, Find find) {
    if constexpr (CANDIDATE + 1 < COUNT)
        if (op % COUNT != CANDIDATE)
            return find_in_part<COUNT, CANDIDATE + 1>(op, find);
    return find(std::integral_constant<int, CANDIDATE>());
}

// These give null if the op has no kernel of its own for the dtype.

template <int BITS, int IN_PART> any_kernel *find_dense_kernel(elementwise_op, dtype);

enum row_schedule { PACKED_ALONG_ROWS, ACROSS_ROWS, TILED_ROWS };

// A plain row has no target but a label.
template <int BITS, int IN_PART>
any_kernel *find_row_kernel(row_op, dtype, row_schedule, bool is_plain, int64_t width);
