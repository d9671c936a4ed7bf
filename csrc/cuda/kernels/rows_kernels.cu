// One part of the kernels that rows.cu chooses from, each for one op and dtype.
#include "cuda/parts.cuh"
#include "cuda/rows/across.cuh"
#include "cuda/rows/along.cuh"

namespace {

template <class T, row_op OP> any_kernel *packed_kernel() {
    along_kernel *kernel = run_along_rows<packed_share<T, OP>, OP>;
    return (any_kernel *)kernel;
}

template <class T, class Kind> across_kernel *tiled_kernel(int64_t width) {
    if constexpr (Kind::HAS_SHORT_KERNELS)
        if (width <= 16)
            return width == 2   ? run_tiled_rows<T, Kind, 2, true>
                   : width <= 4 ? run_tiled_rows<T, Kind, 4, true>
                   : width <= 8 ? run_tiled_rows<T, Kind, 8, true>
                                : run_tiled_rows<T, Kind, 16, true>;
    return run_tiled_rows<T, Kind, 8, false>;
}

template <class T, class Kind> across_kernel *untiled_kernel(int64_t width) {
    if constexpr (Kind::HAS_SHORT_KERNELS)
        if (width <= 4)
            return width == 2 ? run_across_rows<T, Kind, 2, true>
                              : run_across_rows<T, Kind, 4, true>;
    return run_across_rows<T, Kind, 8, false>;
}

template <class T, class Kind> any_kernel *kernel_across(row_schedule schedule, int64_t width) {
    return (any_kernel *)(schedule == TILED_ROWS ? tiled_kernel<T, Kind>(width)
                                                 : untiled_kernel<T, Kind>(width));
}

template <class T, row_op OP>
any_kernel *kernel_of_type(row_schedule schedule, bool is_plain, int64_t width) {
    if (schedule == PACKED_ALONG_ROWS)
        return packed_kernel<T, OP>();
    // A tile has no room for a teacher. An op with late sums goes to the general kernel, as a run
    // of classes would leave it too few registers.
    if constexpr (softmaxes_of(OP) > 1 && !row_op_has(OP, SUMS_LATE))
        return (any_kernel *)untiled_kernel<T, row_kind<OP, false>>(width);
    if constexpr (row_op_has(OP, IS_COMMON) && row_op_has(OP, EMITS_GRADIENT))
        if (!is_plain)
            return kernel_across<T, row_kind<OP, false>>(schedule, width);
    if constexpr (!row_op_has(OP, NEEDS_TARGET | CHECKS))
        if (is_plain)
            return kernel_across<T, row_kind<OP, true>>(schedule, width);
    return nullptr;
}

template <row_op OP>
any_kernel *kernel_of_op(dtype type, row_schedule schedule, bool is_plain, int64_t width) {
    if constexpr (row_op_has(OP, CHECKS) && row_op_has(OP, HAS_MASK))
        if (schedule == PACKED_ALONG_ROWS && (type == DT_BOOL || type == DT_UINT8)) // usual masks
            return type == DT_BOOL ? packed_kernel<boolean, OP>() : packed_kernel<uint8_t, OP>();
#define CHOOSE_TYPE(id, T) \
    if (type == id)        \
        return kernel_of_type<T, OP>(schedule, is_plain, width);
    STORAGE_TYPES(CHOOSE_TYPE)
    return nullptr;
}

} // namespace

template <int BITS, int IN_PART>
any_kernel *find_row_kernel(row_op op, dtype type, row_schedule schedule, bool is_plain,
                            int64_t width) {
#define CHOOSE_OP(name, ...)                                                         \
    if constexpr (ROW_##name % PARTS == IN_PART && !row_op_has(ROW_##name, IS_RARE)) \
        if (op == ROW_##name)                                                        \
            return kernel_of_op<ROW_##name>(type, schedule, is_plain, width);
    ROW_OPS(CHOOSE_OP)
    return nullptr;
}

template any_kernel *find_row_kernel<REAL_BITS, PART>(row_op, dtype, row_schedule, bool, int64_t);
