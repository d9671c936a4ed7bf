// The primitives that GNU vector extensions give every CPU. The includer sets VECTOR_BYTES.
#pragma once

enum { LANES = VECTOR_BYTES / (REAL_BITS / 8) };

typedef real lane __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits lane_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef BY_PRECISION(int32_t, int64_t) lane_integers __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_lane __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

// The lanes of a and b with these numbers, b's coming after a's.
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lane_bits){__VA_ARGS__})
#endif

FORMULA lane splat(real value) { return value - (lane){0}; } // unlike +, this keeps -0
FORMULA lane_bits as_bits(lane x) { return (lane_bits)x; }
FORMULA lane from_bits(lane_bits bits) { return (lane)bits; }
FORMULA lane load(const void *from) { return *(const unaligned_lane *)from; }
FORMULA void store(void *to, lane x) { *(unaligned_lane *)to = x; }
FORMULA lane quotient(lane a, lane b) { return a / b; }

enum { GROUP_LANES = 16 / sizeof(real) };

FORMULA lane each_lane(real (*function)(real), lane x) {
    for (int i = 0; i < LANES; i++)
        x[i] = function(x[i]);
    return x;
}

// Swaps lanes i and i ^ distance: one step of a butterfly reduction.
FORMULA lane butterfly(lane x, int distance) {
    lane swapped;
    UNROLL
    for (int i = 0; i < LANES; i++)
        swapped[i] = x[i ^ distance];
    return swapped;
}

#define FOR_VECTORS(count) UNROLL for (int v = 0; v < (count); v++)

#if REAL_BITS == 32
// To nearest even, in the upper half of each lane.
FORMULA lane_bits round_to_bfloat16(lane x) { return as_bits(x) + 0x7fff + (as_bits(x) >> 16 & 1); }

#ifdef ISA_generic
typedef uint16_t lane_halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));

FORMULA lane load_bfloat16(const void *from) {
    return from_bits(__builtin_convertvector(*(const lane_halves *)from, lane_bits) << 16);
}
FORMULA void store_bfloat16(void *to, lane x) {
    *(lane_halves *)to = __builtin_convertvector(round_to_bfloat16(x) >> 16, lane_halves);
}
#endif
#endif
