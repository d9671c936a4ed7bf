// An op as python/ sees it: a list of parameters, and two steps.
#pragma once

#include "core/backend.h"

#include <math.h>

enum { MAX_PARAMETERS = 20, MAX_RESULTS = 5, MAX_WARNINGS = 2 };

typedef enum {
    NO_PARAMETER,
    ARRAY,
    WEIGHTS,  // an array that is broadcast
    UPSTREAM, // weights that may not be True or False, which would be a misplaced flag
    REAL,
    INTEGER,
    FLAG,
    CHOICE,
    PAIR,    // two integers, or one for both
    AXES,    // an integer, or a tuple of them
    SHAPE,   // a tuple of sizes, or an array that is not read
    NUMBERS, // a sequence of reals
} parameter_kind;

typedef struct {
    const char *name; // in Python
    parameter_kind kind;
    size_t role;                // AS(one of the ROLES); without one it is passed on in its order
    bool optional;              // takes None
    const char *const *choices; // ends with NULL
    bool as_array;    // weights that the op needs in its own memory, even if there is only one
    bool shared;      // every row reads it, so no result may be written over it as the op goes
    bool overwritten; // the op has a twin, with _ after its name, whose first result is this array
    int rule;         // for a number, what checks.h lists; otherwise for the family's own steps
    const char *remedy; // ends the error about a number that breaks its rule
} parameter;

typedef struct {
    const parameter *spec;
    bool given;
    double real;
    int64_t integer; // also a flag, and the number of a choice
    union {
        view array; // a pair, axes or a shape have only its `shape`
        struct {
            int count;
            double values[MAX_DIMS];
        } numbers;
    };
} argument;

extern const argument not_given;
extern const view no_axes; // the shape of a scalar

// The names by which ops read their arguments, whatever a framework calls them and wherever they
// stand. One that an op lacks reads as not given, and as 0 or False. `x` is the main operand.
// clang-format off
#define ROLES(R) \
    R(x) R(target) R(weight) R(pos_weight) R(sample_weight) R(upstream) R(second_upstream) \
    R(ignore_index) R(label_smoothing) R(reduction) R(return_grad) R(return_hess) R(validate) \
    R(normalize) R(pos_weight_mode) R(log_target) R(total_weight) \
    R(softcap) R(z_loss) R(temperature) R(reverse) R(beta) R(gamma) \
    R(smooth) R(alpha) R(batch) R(data_range) R(window_size) R(sigma) R(scale_weights) \
    R(axis) R(soft_label) R(use_softmax) R(return_log_prob) R(sum_multi_label_loss) \
    R(input_lengths) R(target_lengths) R(blank) R(zero_infinity) R(fastemit) R(longest_target) \
    R(transitions) R(start) R(end) R(mask) R(wrt) R(has_end_tags) \
    R(rank) R(nranks) R(step) R(first_class) R(all_classes) R(gathered) \
    R(input) R(argmax) R(kernel_size) R(strides) R(pads) R(dilation) R(ceil_mode) R(argmax_type)
// clang-format on
#define AS(name) .role = offsetof(op_call, name)
// A parameter that is called as its role is.
#define NAMED(name, kind, ...) {#name, kind, AS(name), __VA_ARGS__}

typedef struct {
    view array;
    int64_t bytes;
    bool reduced; // a reduced loss, which NumPy users get as a scalar
    // It comes from a pass of its own, so it may lie over an input only if no other result does.
    bool has_own_pass;
    bool lies_over_input;
} result;

// What the `plan` of an op over rows leaves for its `run`.
typedef struct {
    int axis;
    uint64_t more_axes;   // as in row_job
    int64_t first, count; // x may hold only some of all the classes
    bool in_loss;         // the loss keeps the axis, with size 1
    bool probabilities;   // the target has a value for each class, and not a label
} class_axis;

typedef struct op op;

typedef struct {
    const op *op;
#define DECLARE_ROLE(name) const argument *name;
    ROLES(DECLARE_ROLE)
    int option_count;
    const argument *options[MAX_PARAMETERS]; // the numbers that have a rule, in their order
    argument arguments[MAX_PARAMETERS];

    int result_count;
    result results[MAX_RESULTS];
    const result *loss, *output, *hess; // those of them, or NULL; `output` is shaped like x
    class_axis classes;
    int warning_count;
    const char *warnings[MAX_WARNINGS];
    bool in_place; // a result is written over an input, so values must be checked beforehand
    bool restarts; // `run` has stopped so as to start again: see require_weight_scale
    bool returns_total_weight; // so its weights are summed even without a mean, and never rescaled
    context ctx;
    failure failed;
} op_call;

struct op {
    const char *name;
    // Checks shapes and attributes, and declares the results. It may not read any array.
    bool (*plan)(op_call *);
    // Fills in the results. Each one is either apart from an input or exactly that input.
    bool (*run)(op_call *);
    int formula;      // the elementwise op, loss or row op
    bool overwrites;  // it is such a twin, and ignores out=
    bool may_be_long; // far longer than a pass over its arrays, so Ctrl-C stops it
    parameter parameters[MAX_PARAMETERS];
};

// Each family's ops, ending with one that has no name.
extern const op activation_ops[], class_parallel_ops[], copy_ops[], crf_ops[], sequence_ops[],
    paddle_gradient_ops[], paddle_loss_ops[], pointwise_ops[], pooling_ops[], row_loss_ops[],
    softmax_dice_ops[], softmax_ops[], ssim_ops[], swiglu_ops[], token_ops[];

// Points each role at its argument, before those are read. Returns the number of parameters.
int start_call(op_call *, const op *);

// Its number, or -1 if the op has no twin that works in place.
int overwritten_parameter(const op *);

static inline bool is_array_parameter(const parameter *spec) {
    return spec->kind == ARRAY || spec->kind == WEIGHTS || spec->kind == UPSTREAM;
}

static inline const char *name_of(const argument *given) { return given->spec->name; }

static inline const view *array_if_given(const argument *given) {
    return given->given ? &given->array : NULL;
}

static inline const view *array_of(const result *declared) {
    return declared ? &declared->array : NULL;
}

// An argument as an input; 1 if it is not given. A single value on the host becomes a constant,
// which spares a GPU the copy.
map_input single_input(const op_call *, const view *);
static inline map_input input_from(const op_call *c, const argument *given) {
    if (!given->given)
        return (map_input){NULL, 1};
    bool is_single = given->array.device == HOST && view_size(&given->array) == 1;
    return is_single ? single_input(c, &given->array) : (map_input){&given->array, 0};
}

// A number as the kernels will have it.
static inline double as_computed(const op_call *c, double value) {
    return compute_dtype(c->x->array.type) == DT_FLOAT32 ? (float)value : value;
}

static inline void copy_options(const op_call *c, double options[]) {
    for (int i = 0; i < c->option_count; i++)
        options[i] = c->options[i]->given ? c->options[i]->real : NAN;
}

// Has the binding raise a UserWarning if `condition` holds.
void warn_if(op_call *, bool condition, const char *text);

// These add a result, with the shape and memory order of `model`, and return NULL after a failure.
const result *declare_result(op_call *, dtype type, const view *model);
const result *declare_like_x(op_call *);
// Sets `loss`, which has no axes if the call has a reduction.
bool declare_loss(op_call *, dtype type, const view *unreduced);

// Only Paddle's KL divergence has the last.
typedef enum { REDUCE_NONE, REDUCE_SUM, REDUCE_MEAN, REDUCE_BATCH_MEAN } reduction;
extern const char *const reduction_names[];

// Parameters that several families have.
#define REDUCTION NAMED(reduction, CHOICE, .choices = reduction_names)
#define OUT_GRAD(...) {"out_grad", UPSTREAM, AS(upstream), __VA_ARGS__}
#define VALIDATE NAMED(validate, FLAG)
