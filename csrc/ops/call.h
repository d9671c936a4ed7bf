// An op as python/ sees it: a list of parameters, and two steps.
#pragma once

#include "core/backend.h"

enum { MAX_PARAMETERS = 13, MAX_RESULTS = 3, MAX_WARNINGS = 2 };

typedef enum {
    NO_PARAMETER,
    ARRAY,
    WEIGHTS,  // an array that is broadcast
    UPSTREAM, // weights that may not be True or False, which would be a misplaced flag
    REAL,
    INTEGER,
    FLAG,
    CHOICE,
    PAIR,  // two integers, or one for both
    SHAPE, // a tuple of sizes, or an array that is not read
} parameter_kind;

typedef struct {
    const char *name;
    parameter_kind kind;
    bool optional;              // takes None
    const char *const *choices; // ends with NULL
    bool as_array; // weights that the op needs in its own memory, even if there is only one
    bool shared;   // every row reads it, so no result may be written over it as the op goes
    int detail;    // for the family's own steps
} parameter;

typedef struct {
    bool given;
    double real;
    int64_t integer; // also a flag, and the number of a choice
    view array;      // a pair or a shape has only its `shape`
} argument;

typedef struct {
    view array;
    int64_t bytes;
    bool reduced; // a reduced loss, which NumPy users get as a scalar
} result;

typedef struct op op;

typedef struct {
    const op *op;
    argument arguments[MAX_PARAMETERS];
    int result_count;
    result results[MAX_RESULTS];
    int warning_count;
    const char *warnings[MAX_WARNINGS];
    bool in_place; // a result is written over an input, so values must be checked beforehand
    // For `plan` to leave for `run`: the class axis, and which of all classes lie along it.
    int axis;
    int64_t first_class, classes;
    context place;
    failure failed;
} op_call;

struct op {
    const char *name;
    // Checks shapes and attributes, and declares the results. It may not read any array.
    bool (*plan)(op_call *);
    // Fills in the results. Each one is either apart from an input or exactly that input.
    bool (*run)(op_call *);
    int main;        // which parameter is the main operand
    bool overwrites; // the result is the main operand, and there is no out=
    int variant;     // for ops that share their steps
    parameter parameters[MAX_PARAMETERS];
};

// Each family's ops, ending with one that has no name.
extern const op activation_ops[], class_parallel_ops[], copy_ops[], cross_entropy_ops[],
    pooling_ops[], sigmoid_loss_ops[], softmax_loss_ops[];

static inline bool is_array_parameter(const parameter *spec) {
    return spec->kind == ARRAY || spec->kind == WEIGHTS || spec->kind == UPSTREAM;
}

static inline const view *array_argument(const op_call *c, int index) {
    return &c->arguments[index].array;
}

static inline const view *main_operand(const op_call *c) { return array_argument(c, c->op->main); }

static inline const char *parameter_name(const op_call *c, int index) {
    return c->op->parameters[index].name;
}

// Has the binding raise a UserWarning if `condition` holds.
static inline void warn_if(op_call *c, bool condition, const char *text) {
    if (condition && c->warning_count < MAX_WARNINGS)
        c->warnings[c->warning_count++] = text;
}

// Adds a result with the shape and memory order of `model`.
bool declare_result(op_call *, dtype type, const view *model);

// Adds a reduced loss.
bool declare_reduced(op_call *, dtype type);
