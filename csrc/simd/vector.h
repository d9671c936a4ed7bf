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

FORMULA lane each_lane(real (*function)(real), lane x) {
    for (int i = 0; i < LANES; i++)
        x[i] = function(x[i]);
    return x;
}
