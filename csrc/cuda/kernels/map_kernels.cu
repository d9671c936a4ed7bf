// One part of the dense kernels that map.cu chooses from.
#define BFLOAT16_SUMS 0
#include "cuda/map/dense.cuh"
#include "cuda/parts.cuh"

template <int BITS, int IN_PART> any_kernel *find_dense_kernel(elementwise_op op, dtype type) {
    return (any_kernel *)dense_kernel_in_part<PARTS, IN_PART>(op, type);
}

template any_kernel *find_dense_kernel<REAL_BITS, PART>(elementwise_op, dtype);
