// A pack is a few neighbouring elements that a thread moves at once, as a rule in 16 bytes.
#pragma once

#include "cuda/elements.cuh"

#include <type_traits>

// The alignment is what makes the compiler move it in wide pieces.
template <class T, int N>
struct alignas(N * sizeof(T) < PACK_BYTES ? N * sizeof(T) : (size_t)PACK_BYTES) pack {
    T element[N];
};

template <class T> constexpr int pack_size = PACK_BYTES / sizeof(T);

template <int N> DEVICE pack<real, N> filled_with(real value) {
    pack<real, N> values;
    UNROLL
    for (real &each : values.element)
        each = value;
    return values;
}

// The functions below take an array that is aligned for its elements, and the number of a pack in
// it. So whether its packs are aligned is the same for all threads and all trips of a loop.
template <class T, int N> DEVICE bool has_aligned_packs(const char *array) {
    return (uint32_t)(uintptr_t)array % (uint32_t)alignof(pack<T, N>) == 0;
}

// Loads give words, or the compiler would take 16-bit elements apart wherever two paths join.
template <class T, int N> using words_of = pack<uint32_t, sizeof(pack<T, N>) / 4>;

template <class To, class From> DEVICE To with_bits_of(const From &from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T, int N> DEVICE words_of<T, N> load_aligned(const char *array, uint32_t number) {
    return ((const words_of<T, N> *)array)[number];
}

// Loads the aligned 16-byte pieces that hold the pack, and shifts it out of them. The first and the
// last piece may reach past the array, but not past an allocation, which is made of whole pieces.
template <class T, int N>
DEVICE words_of<T, N> load_misaligned(const char *array, uint32_t number) {
    constexpr int WORDS = sizeof(pack<T, N>) / 4 + 4;
    unsigned skipped = (unsigned)((uintptr_t)array % PACK_BYTES);
    auto words = *(const pack<uint32_t, WORDS> *)(array - skipped + number * sizeof(pack<T, N>));
    UNROLL
    for (int by = 2; by >= (sizeof(T) == 8 ? 2 : 1); by--) {
        UNROLL
        for (int i = 0; i + by < WORDS; i++) {
            uint32_t moved = words.element[i + by], unmoved = words.element[i];
            words.element[i] = skipped & 4 * by ? moved : unmoved;
        }
    }
    UNROLL
    for (int i = 0; sizeof(T) < 4 && i < WORDS - 1; i++)
        words.element[i] = __funnelshift_r(words.element[i], words.element[i + 1], 8 * skipped);
    return with_bits_of<words_of<T, N>>(words);
}

template <class T, int N> DEVICE pack<T, N> load_pack(const char *array, uint32_t number) {
    bool is_aligned = has_aligned_packs<T, N>(array);
    if constexpr (sizeof(pack<T, N>) >= PACK_BYTES) {
        return with_bits_of<pack<T, N>>(is_aligned ? load_aligned<T, N>(array, number)
                                                   : load_misaligned<T, N>(array, number));
    } else { // of narrower elements than the main input's
        constexpr int BYTES = sizeof(pack<T, N>);
        typedef std::conditional_t<BYTES == 8, uint64_t,
                                   std::conditional_t<BYTES == 4, uint32_t, uint16_t>>
            whole;
        int skipped = (int)((uintptr_t)array % BYTES);
        const whole *pieces = (const whole *)(array - skipped) + number;
        whole bytes = pieces[0];
        if (!is_aligned)
            bytes = (whole)(bytes >> 8 * skipped | (uint64_t)pieces[1] << 8 * (BYTES - skipped));
        return with_bits_of<pack<T, N>>(bytes);
    }
}

template <class T, int N> DEVICE void store_pack(char *array, uint32_t number, pack<T, N> values) {
    if (has_aligned_packs<T, N>(array)) {
        ((pack<T, N> *)array)[number] = values;
        return;
    }
    UNROLL
    for (int i = 0; i < N; i++)
        ((T *)array + (size_t)number * N)[i] = values.element[i];
}

template <class T, int N> DEVICE pack<real, N> widened(const pack<T, N> &stored) {
    pack<real, N> values;
    if constexpr (std::is_same_v<T, bfloat16> && REAL_BITS == 32) { // one instruction for each
        auto words = with_bits_of<words_of<T, N>>(stored);
        UNROLL
        for (int i = 0; i < N; i++) {
            uint32_t word = words.element[i / 2];
            values.element[i] = from_bits(i % 2 ? word & 0xffff0000U : word << 16);
        }
    } else {
        UNROLL
        for (int i = 0; i < N; i++)
            values.element[i] = widened(stored.element[i]);
    }
    return values;
}

template <int N>
OUT_OF_LINE pack<real, N> load_converted_pack(const char *body, dtype type, uint32_t number) {
#define CONVERT_CASE(id, T, ...) \
    if (type == id)              \
        return widened(load_pack<T, N>(body, number));
    CONVERT_CASE(DT_BOOL, boolean) // first, as it leaves the fewest bytes for each instruction
    CONVERT_CASE(DT_FLOAT16, float16)
    CONVERT_CASE(DT_BFLOAT16, bfloat16)
    NATIVE_DTYPES(CONVERT_CASE)
    __builtin_unreachable();
}

template <class T, int N> DEVICE pack<T, N> narrowed(const pack<real, N> &values) {
    pack<T, N> stored;
    UNROLL
    for (int i = 0; i < N; i++)
        narrow_into(&stored.element[i], values.element[i]);
    return stored;
}

// A copy of 16 bytes that needs no register, so a thread can have any number in flight. Older GPUs
// copy at once, and the emulator has its own.
#ifdef __CUDACC__
DEVICE void copy_async(void *to_shared, const void *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"((uint32_t)__cvta_generic_to_shared(to_shared)),
                   "l"(__cvta_generic_to_global(from))
                 : "memory");
#else
    *(uint4 *)to_shared = *(const uint4 *)from;
#endif
}

DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}
#endif

// The pack is in shared memory once this thread has called wait_for_copies.
template <class T, int N>
DEVICE void stage_pack(pack<T, N> *to, const char *array, uint32_t number) {
    if (has_aligned_packs<T, N>(array))
        copy_async(to, (const pack<T, N> *)array + number);
    else
        *(words_of<T, N> *)to = load_misaligned<T, N>(array, number);
}
