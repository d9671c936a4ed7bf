// Conversions into and out of tiles, and their sums.
#include "cpu/cpu.h"
#include "cpu/float_mode.h"
#include "cpu/kernels.h"
#include "cpu/kernels/interleave.h"

#define WIDEN_EACH(c_type, expression)                                  \
    for (int64_t i = done; i < count; i++) {                            \
        c_type value;                                                   \
        memcpy(&value, from + i * (int64_t)sizeof value, sizeof value); \
        to[i] = (real)(expression);                                     \
    }

// Only AVX-512 converts vectors of 64-bit integers, but labels nearly always fit 32 bits.
static bool widen_as_int32(real *restrict to, const char *restrict from, int64_t count) {
    uint64_t beyond = 0;
    int64_t done = 0;
    WIDEN_EACH(uint64_t, (beyond |= value + 0x80000000U, (int32_t)value))
    return beyond >> 32 == 0;
}

// An operand that rounds to a subnormal keeps that value, as its sign may decide a gradient.
NOINLINE void round_doubles(real *restrict to, const char *restrict from, int64_t count) {
    int64_t done = 0;
    WIDEN_EACH(double, value)
}

static void widen(void *reals, const void *elements, dtype type, int64_t count) {
    real *restrict to = reals;
    const char *restrict from = elements;
    int64_t done = 0;
    if (type == DT_INT64 && VECTOR_BYTES < 64 && widen_as_int32(to, from, count))
        return;
    if (type == DT_FLOAT64 && REAL_BITS == 32) {
        float_mode before = allow_subnormals();
        round_doubles(to, from, count);
        restore_float_mode(before);
        return;
    }
    switch (type) {
#define WIDEN_CASE(id, c_type, name) \
    case id: WIDEN_EACH(c_type, value) break;
        NATIVE_DTYPES(WIDEN_CASE)
    case DT_BFLOAT16:
#if REAL_BITS == 32
#pragma GCC unroll 4
        for (; done + LANES <= count; done += LANES)
            store(to + done, load_bfloat16(from + 2 * done));
#endif
        WIDEN_EACH(uint16_t, from_bfloat16(value))
        break;
    case DT_FLOAT16:
#if REAL_BITS == 32
        for (; done + LANES <= count; done += LANES)
            store(to + done, load_float16(from + 2 * done));
#endif
        WIDEN_EACH(uint16_t, from_float16(value))
        break;
    default: WIDEN_EACH(uint8_t, (int32_t)(value < 1 ? value : 1)) break;
    }
}

#define NARROW_EACH(c_type, convert)                                  \
    for (int64_t i = done; i < count; i++) {                          \
        c_type value = convert((float)from[i]);                       \
        memcpy(to + i * (int64_t)sizeof value, &value, sizeof value); \
    }

#if REAL_BITS == 32
// Whole steps, up to the first that has a NaN, which store_bfloat16 may lose. Returns how many
// reals.
static int64_t narrow_numbers_to_bfloat16(char *restrict to, const real *restrict from,
                                          int64_t count) {
    _Static_assert(INTERLEAVE == 2 || INTERLEAVE == 4, "two comparisons cover a step");
    int64_t done = 0;
    for (; done + STEP_LANES <= count; done += STEP_LANES) {
        lane x[INTERLEAVE];
        FOR_EACH_VECTOR x[v] = load(from + done + v * LANES);
        if (any_lane(
                either(unordered(x[0], x[1]), unordered(x[INTERLEAVE - 2], x[INTERLEAVE - 1]))))
            break;
        store_step_as(DT_BFLOAT16, to, done, false, x, false);
    }
    return done;
}
#endif

static void narrow(void *elements, dtype type, const void *reals, int64_t count) {
    char *restrict to = elements;
    const real *restrict from = reals;
    if (type == REAL_DTYPE) {
        memcpy(to, from, (size_t)count * sizeof(real));
        return;
    }
    int64_t done = 0;
    if (type == DT_BFLOAT16) {
#if REAL_BITS == 32
        done = narrow_numbers_to_bfloat16(to, from, count);
#endif
        NARROW_EACH(uint16_t, to_bfloat16)
        return;
    }
#if REAL_BITS == 32
    for (; done + LANES <= count; done += LANES)
        store_float16(to + 2 * done, load(from + done));
#else
    if (type == DT_FLOAT32) {
        NARROW_EACH(float, )
        return;
    }
#endif
    NARROW_EACH(uint16_t, to_float16)
}

static void fill(void *reals, double value, int64_t count) {
    real *to = reals;
    for (int64_t i = 0; i < count; i++)
        to[i] = (real)value;
}

enum { GROUP = 4 * LANES };

static real sum_groups(const real *values, int64_t groups) {
    lane sums[TILE_BYTES / sizeof(real) / GROUP];
    sums[0] = K(0);
    for (int64_t g = 0; g < groups; g++) {
        const unaligned_lane *group = (const unaligned_lane *)(values + g * GROUP);
        sums[g] = (group[0] + group[1]) + (group[2] + group[3]);
    }
    return sum_pairwise(sums, groups);
}

static void accumulate(total *running, void *tile, int64_t count) {
    real *values = tile;
    int64_t groups = divide_up(count, GROUP);
    for (int64_t i = count; i < groups * GROUP; i++)
        values[i] = 0;
    double sum = sum_groups(values, groups);
    if (fabs(sum) <= REAL_MAX) {
        total_add(running, sum);
        return;
    }
    // The sum may only have overflowed, and a mean would bring it back.
    for (int64_t i = 0; i < groups * GROUP; i += LANES)
        store(values + i, load(values + i) * K(TOTAL_SHRINK));
    compensated_add(&running->shrunk, sum_groups(values, groups));
}

// Only whole cache lines are streamed, as a partial one costs a read after all.
static void stream(char *to, const char *from, int64_t bytes) {
    int64_t head = smaller(bytes, bytes_to_cache_line(to));
    int64_t tail = bytes - (bytes - head) % CACHE_LINE;
    memcpy(to, from, (size_t)head);
    for (int64_t i = head; i < tail; i += VECTOR_BYTES)
        store_streaming(to + i, load(from + i));
    memcpy(to + tail, from + tail, (size_t)(bytes - tail));
}

const tile_kernels KERNEL_TABLE(tiles) = {widen, narrow, fill, accumulate, stream};
