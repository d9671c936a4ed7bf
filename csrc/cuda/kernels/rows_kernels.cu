// One part of the kernels that rows.cu chooses from, each for one op and dtype.
#include "cuda/parts.cuh"
#include "cuda/rows/across.cuh"
#include "cuda/rows/along.cuh"

namespace {

// X(op) for those that have kernels of their own, under every schedule or only some.
// clang-format off
#define COMMON_ROW_OPS(X) \
    X(ROW_SOFTMAX) X(ROW_LOG_SOFTMAX) X(ROW_CROSS_ENTROPY) X(ROW_FROM_SOFTMAX) \
    X(ROW_FROM_LOG_SOFTMAX) X(ROW_HESSIAN) X(ROW_NLL) X(ROW_REGULARIZED)
#define PACKED_ROW_OPS(X) COMMON_ROW_OPS(X) X(ROW_DIVERGENCE) X(ROW_DICE) X(ROW_CHECK_MASK)
// clang-format on

constexpr bool is_common(row_op op) {
#define MATCHES_OP(name) op == (name) ||
    return COMMON_ROW_OPS(MATCHES_OP) false;
}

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
    if constexpr (OP == ROW_DIVERGENCE)
        return (any_kernel *)untiled_kernel<T, row_kind<OP, false>>(width);
    if constexpr (OP == ROW_CROSS_ENTROPY)
        if (!is_plain)
            return kernel_across<T, row_kind<OP, false>>(schedule, width);
    if constexpr (is_common(OP))
        if (is_plain)
            return kernel_across<T, row_kind<OP, true>>(schedule, width);
    return nullptr;
}

template <row_op OP>
any_kernel *kernel_of_op(dtype type, row_schedule schedule, bool is_plain, int64_t width) {
    if constexpr (OP == ROW_CHECK_MASK)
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
#define CHOOSE_OP(name)                      \
    if constexpr ((name) % PARTS == IN_PART) \
        if (op == (name))                    \
            return kernel_of_op<name>(type, schedule, is_plain, width);
    PACKED_ROW_OPS(CHOOSE_OP)
    return nullptr;
}

template any_kernel *find_row_kernel<REAL_BITS, PART>(row_op, dtype, row_schedule, bool, int64_t);
