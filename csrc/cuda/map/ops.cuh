// Each elementwise op as a type, and what both of its kernels are told.
// The includer sets BFLOAT16_SUMS, to build only the kernels that bfloat16_sums.cu describes.
#pragma once

#if BFLOAT16_SUMS
#define DENSE_TYPES(X) X(DT_BFLOAT16, bfloat16)
#else
#define DENSE_TYPES STORAGE_TYPES
// The error of ex2 would leave too little of the 8 ULP for weights and a mean. This has to come
// before math/exp.h.
#define EXP_BY_POLYNOMIAL 1
#endif

#include "cuda/totals.cuh"
#include "math/elementwise.h"

namespace {

constexpr bool is_loss_op(elementwise_op op) { return (int)op >= ACTIVATION_COUNT; }

// A pass that only checks and counts has no predictions, and its first input may be of any dtype.
constexpr bool is_check(elementwise_op op) {
#define MATCHES_CHECK(rule, ...) op == OP_check_##rule ||
    return TARGET_RULES(MATCHES_CHECK) false;
}

constexpr bool is_guess(elementwise_op op) {
#define MATCHES_GUESS(name, ...) op == OP_##name##_GUESSED_GRAD ||
    return TRAINING_LOSSES(MATCHES_GUESS) false;
}

constexpr bool counts_by_prediction(elementwise_op op) {
#define MATCHES_RULE(form, name, rule) (op == OP_##name##_##form && CHECKS_PREDICTION_##rule) ||
#define MATCHES_RULES(name, rule, arrays, options, FORMS) FORMS(MATCHES_RULE, name, rule)
    return ALL_LOSSES(MATCHES_RULES) false;
}

constexpr bool is_summed_binary_op(elementwise_op op) {
#define MATCHES_FORM(form, name) \
    (op == OP_##name##_##form && HAS(form, GIVES_LOSS) && HAS(form, GIVES_COUNT)) ||
#define MATCHES_FORMS(name, rule, arrays, options, FORMS) FORMS(MATCHES_FORM, name)
    return BINARY_LOSSES(MATCHES_FORMS) op == OP_check_binary;
}

template <elementwise_op OP> constexpr bool is_built = !BFLOAT16_SUMS || is_summed_binary_op(OP);

// What an element adds to the count. An op that guesses gives this only for a valid target.
template <elementwise_op OP> METHOD lane true_count(const lane *, const lane *) { return 0; }

#define CHECK_COUNT(rule, ...)                                                                 \
    template <> METHOD lane true_count<OP_check_##rule>(const lane in[], const lane fixed[]) { \
        return apply_check_##rule(in, fixed).value[1];                                         \
    }
TARGET_RULES(CHECK_COUNT)

#define FORM_COUNT(form, name, rule, arrays)                                                      \
    template <>                                                                                   \
    [[maybe_unused]] METHOD lane true_count<OP_##name##_##form>(const lane in[],                  \
                                                                const lane fixed[]) {             \
        return count_in_form(form, in[1], follows_##rule##_rule(in[0], in[1]), in + 2 + (arrays), \
                             fixed);                                                              \
    }
#define LOSS_COUNTS(name, rule, arrays, options, FORMS) FORMS(FORM_COUNT, name, rule, arrays)
ALL_LOSSES(LOSS_COUNTS)

#define ELEMENTWISE_OP(name, arrays, attributes, outputs, counts)                                 \
    struct op_##name {                                                                            \
        static constexpr elementwise_op ID = OP_##name;                                           \
        static constexpr int ARRAYS = arrays, OUTPUTS = outputs, STORED = outputs - counts;       \
        static constexpr bool COUNTS = counts, IS_LOSS = is_loss_op(ID), IS_CHECK = is_check(ID); \
        static constexpr bool GUESSES = is_guess(ID), COUNTS_BY_MAIN = counts_by_prediction(ID);  \
        DEVICE results apply(const lane in[], const lane fixed[]) {                               \
            return apply_##name(in, fixed);                                                       \
        }                                                                                         \
    };
ELEMENTWISE_OPS
#undef ELEMENTWISE_OP

// A count is never stored.
enum { STORED_OUTPUTS = MAX_OUTPUTS - 1, OPERANDS = MAX_INPUTS + STORED_OUTPUTS };

struct map_plan {
    int64_t size;
    real attributes[MAX_ATTRIBUTES];
    const tally *scaled_by; // its inverse is the attribute LOSS_SCALE, unless it is null
    totals_plan totals;
};

template <bool IS_LOSS>
DEVICE void load_attributes(const map_plan &plan, lane (&fixed)[MAX_ATTRIBUTES]) {
    UNROLL
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        fixed[i] = plan.attributes[i];
    if (IS_LOSS && plan.scaled_by)
        fixed[LOSS_SCALE] = (real)plan.scaled_by->inverse;
}

struct operand {
    char *data; // null for a constant input or a dropped output
    dtype type;
    real constant;
};

} // namespace
