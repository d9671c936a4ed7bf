// Every formula of the op table, and the one way that kernels call them.
#pragma once

#include "math/activations/hyperbolic.h"
#include "math/activations/logarithmic.h"
#include "math/activations/piecewise.h"
#include "math/activations/smooth.h"
#include "math/activations/trigonometric.h"
#include "math/results.h"
#include "math/sigmoid_loss.h"

// Calls a formula with the first `arrays` lanes of `in` and the first `attributes` of `fixed`.
#define APPLY(formula, arrays, attributes, outputs, in, fixed) \
    RESULTS_##outputs(formula((in)[0] AFTER_FIRST_##arrays(in) ALL_##attributes(fixed)))

#define RESULTS_1(value) one_result(value)
#define RESULTS_2(values) (values)
#define RESULTS_3(values) (values)

#define AFTER_FIRST_1(a)
#define AFTER_FIRST_2(a) , (a)[1]
#define AFTER_FIRST_3(a) AFTER_FIRST_2(a), (a)[2]
#define AFTER_FIRST_4(a) AFTER_FIRST_3(a), (a)[3]
#define AFTER_FIRST_5(a) AFTER_FIRST_4(a), (a)[4]

#define ALL_0(a)
#define ALL_1(a) , (a)[0]
#define ALL_2(a) ALL_1(a) AFTER_FIRST_2(a)
#define ALL_3(a) ALL_1(a) AFTER_FIRST_3(a)
#define ALL_4(a) ALL_1(a) AFTER_FIRST_4(a)
