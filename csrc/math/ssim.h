// The structural similarity of x and y in a window, from the signals s = x + y and d = x - y:
//   u = mean(d)^2 / (mean(x)^2 + mean(y)^2 + C1)      1 - u is the luminance term
//   v = 2 var(d) / (var(s) + var(d) + 2 C2)           1 - v is the contrast-structure term
// The dissimilarity 1 - SSIM is u + (1 - u) v. Both have d as a factor, so nearly equal planes keep
// their digits, and equal ones give exactly 0.
//
// A variance is not mean(s^2) - mean(s)^2, which in flat parts of an image would lose three digits
// beside C2. Each filter sums distances from its own middle, and the law of total variance joins
// the one along rows to the one down columns.
#pragma once

#include "core/ssim_job.h"
#include "math/items.h"

typedef struct {
    lane of[SIGNALS];
} signals;

// A plane's pixels are taken from its middle one, so that an offset costs no digits.
typedef struct {
    real unit, x, y; // the last two are times `unit`
    bool are_close;  // within about data_range, which `unit` brings between 1 and 2
} plane_origin;

INLINE plane_origin origin_of(real unit, real x, real y) {
    plane_origin origin = {unit, LIBM(fabs)(x) < INFINITY ? x * unit : 0,
                           LIBM(fabs)(y) < INFINITY ? y * unit : 0};
    origin.are_close = LIBM(fabs)(origin.x - origin.y) < 2;
    return origin;
}

// For planes that are close, x - y is exact. For those that are far apart, own_x and own_y are.
FORMULA signals signals_of(plane_origin origin, lane x, lane y) {
    x *= splat(origin.unit);
    y *= splat(origin.unit);
    lane own_x = x - splat(origin.x);
    lane own_y = y - splat(origin.y);
    signals found = {
        {own_x + own_y, origin.are_close ? (x - y) - splat(origin.x - origin.y) : own_x - own_y}};
    return found;
}

INLINE real tap_at(const ssim_task *task, int distance) {
    return (real)(task->central_tap * exp(task->tap_exponent * distance * distance));
}

typedef struct {
    const real *taps; // by their distance from the middle
    int half;
} filter;

// The values that a filter reads: at even steps from the middle one, or else at those offsets.
typedef struct {
    const real *middle;
    int64_t step;
    const int64_t *offsets; // from -half to half, if the step is 0
} filter_input;

INLINE const real *input_at(filter_input from, int distance) {
    return from.middle + (from.step ? distance * from.step : from.offsets[distance]);
}

// filter_moments gives this many neighbouring lanes at once, which on a CPU share its loop over the
// taps.
enum {
    FILTER_LANES = LANE_REALS == 1 ? 1 : 4,
    FILTER_REALS = FILTER_LANES * LANE_REALS,
};
#define FOR_FILTER_LANES UNROLL for (int v = 0, at = 0; v < FILTER_LANES; v++, at += LANE_REALS)

// A signal's mean and variance. `to_variances` leads from the input to the variances that an
// earlier filter has given, if it `has_variances`.
FORMULA void filter_moments(real *means, real *variances, filter by, filter_input from,
                            bool has_variances, int64_t to_variances) {
    lane middle[FILTER_LANES];
    lane sum[FILTER_LANES];
    lane squares[FILTER_LANES];
    const real *own = input_at(from, 0);
    FOR_FILTER_LANES {
        middle[v] = load(own + at);
        sum[v] = middle[v] - middle[v]; // so that even a window of 1 passes on NaN
        squares[v] = has_variances ? splat(by.taps[0]) * load(own + to_variances + at) : K(0);
    }
    NO_UNROLL
    for (int k = 1; k <= by.half; k++) {
        const real *before = input_at(from, -k);
        const real *after = input_at(from, k);
        lane tap = splat(by.taps[k]);
        FOR_FILTER_LANES {
            lane a = load(before + at) - middle[v];
            lane b = load(after + at) - middle[v];
            sum[v] = mul_add(tap, a + b, sum[v]);
            a = has_variances ? mul_add(a, a, load(before + to_variances + at)) : a * a;
            b = has_variances ? mul_add(b, b, load(after + to_variances + at)) + a
                              : mul_add(b, b, a);
            squares[v] = mul_add(tap, b, squares[v]);
        }
    }
    FOR_FILTER_LANES {
        store(means + at, middle[v] + sum[v]);
        store(variances + at, mul_add(-sum[v], sum[v], squares[v]));
    }
}

enum { VARIANCE = SIGNALS, MOMENTS = 2 * SIGNALS }; // each signal's mean, and then their variances

typedef struct {
    lane of[MOMENTS];
} moments;

// A window's slope in one of its pixels of x is that pixel's tap, times a linear function of the
// pixel's signals. Such a function is held as its two coefficients, and its VALUE at the signals
// AROUND. Its constant term would cancel as a variance does.
enum { VALUE = SIGNALS, AROUND, SLOPE_PARTS = AROUND + SIGNALS };

typedef struct {
    lane of[SLOPE_PARTS];
} linear_slope;

FORMULA lane slope_at(linear_slope slope, signals own) {
    return mul_add(slope.of[SUM], own.of[SUM] - slope.of[AROUND + SUM],
                   mul_add(slope.of[DIFFERENCE], own.of[DIFFERENCE] - slope.of[AROUND + DIFFERENCE],
                           slope.of[VALUE]));
}

FORMULA linear_slope load_slope(const real *from, int64_t pitch) {
    linear_slope slope;
    UNROLL
    for (int i = 0; i < SLOPE_PARTS; i++)
        slope.of[i] = load(from + i * pitch);
    return slope;
}

// Sums such functions, whose parts lie `pitch` apart, around `own`. Along rows and then down
// columns, that gives a pixel's gradient as the VALUE.
FORMULA linear_slope filter_slopes(filter by, filter_input from, int64_t pitch, signals own) {
    linear_slope sum = load_slope(input_at(from, 0), pitch);
    sum.of[VALUE] = slope_at(sum, own);
    UNROLL
    for (int i = 0; i <= VALUE; i++)
        sum.of[i] *= splat(by.taps[0]);
    NO_UNROLL
    for (int k = 1; k <= by.half; k++) {
        linear_slope before = load_slope(input_at(from, -k), pitch);
        linear_slope after = load_slope(input_at(from, k), pitch);
        before.of[VALUE] = slope_at(before, own);
        after.of[VALUE] = slope_at(after, own);
        UNROLL
        for (int i = 0; i <= VALUE; i++)
            sum.of[i] = mul_add(splat(by.taps[k]), before.of[i] + after.of[i], sum.of[i]);
    }
    UNROLL
    for (int i = 0; i < SIGNALS; i++)
        sum.of[AROUND + i] = own.of[i];
    return sum;
}

typedef struct {
    lane dissimilarity;
    linear_slope slope;
} window_result;

// The smaller scales of MS-SSIM have no luminance term.
FORMULA window_result compare_window(moments m, plane_origin origin, real c1, real c2,
                                     bool has_luminance) {
    lane over_spread = K(1) / (m.of[VARIANCE + SUM] + m.of[VARIANCE + DIFFERENCE] + splat(c2 + c2));
    lane v = K(2) * m.of[VARIANCE + DIFFERENCE] * over_spread;
    lane u = K(0);
    lane luminance = K(1);
    lane u_slope = K(0);
    if (has_luminance) {
        lane x = mul_add(K(0.5), m.of[SUM] + m.of[DIFFERENCE], splat(origin.x));
        lane y = mul_add(K(0.5), m.of[SUM] - m.of[DIFFERENCE], splat(origin.y));
        lane s = m.of[SUM] + splat(origin.x + origin.y);
        lane d = m.of[DIFFERENCE] + splat(origin.x - origin.y);
        lane over_size = K(1) / mul_add(x, x, mul_add(y, y, splat(c1)));
        u = d * (d * over_size);
        luminance = mul_add(x + x, y, splat(c1)) * over_size;
        u_slope = K(2) * (d * over_size) * (mul_add(y, s, splat(c1)) * over_size);
    }
    lane scale = K(2) * luminance * over_spread;
    window_result window = {mul_add(luminance, v, u),
                            {{-v * scale, (K(2) - v) * scale, mul_add(-v, u_slope, u_slope),
                              m.of[SUM], m.of[DIFFERENCE]}}};
    return window;
}

// One plane at one scale.
typedef struct {
    int64_t height, width;
    real *own[SCALE_GRAD + 1];  // unless it is the first scale
    real *next[SCALE_GRAD + 1]; // of the next smaller scale, unless it is the last
    bool has_luminance;
    real c1, c2;
    real factor; // of the gradient, if the task emits
} scaled_plane;

INLINE int64_t count_windows(const ssim_task *task, int scale) {
    return ((task->height >> scale) - task->window + 1) *
           ((task->width >> scale) - task->window + 1);
}

INLINE real *array_of_scale(const ssim_task *task, int scale, int64_t plane, int array) {
    if (scale == 0 || scale == task->scales)
        return NULL;
    int64_t pixels = (task->height >> scale) * (task->width >> scale);
    return (real *)task->smaller[scale] + (array * task->planes + plane) * pixels;
}

FORMULA scaled_plane plane_at_scale(const ssim_task *task, int64_t plane, int scale) {
    scaled_plane found = {task->height >> scale, task->width >> scale};
    UNROLL
    for (int array = 0; array <= SCALE_GRAD; array++) {
        bool exists = array < SIGNALS || task->emits;
        found.own[array] = exists ? array_of_scale(task, scale, plane, array) : NULL;
        found.next[array] = exists ? array_of_scale(task, scale + 1, plane, array) : NULL;
    }
    found.has_luminance = scale == task->scales - 1;
    found.c1 = (real)task->c1;
    found.c2 = (real)task->c2;
    if (task->emits) {
        real slope = task->is_product ? ((const real *)task->slopes)[plane * task->scales + scale]
                                      : 1 / (real)count_windows(task, 0);
        found.factor = times_item_factor(task->items, plane, slope);
    }
    return found;
}

// A pixel of the next smaller scale is the mean of the four from here on.
INLINE real pooled(const real *upper, const real *lower) {
    return (real)0.25 * ((upper[0] + upper[1]) + (lower[0] + lower[1]));
}

// For x times `unit`. `of_pooled` is the gradient of the smaller scale's pixel that has this one.
FORMULA lane pixel_gradient(lane slope, real factor, lane of_pooled) {
    return mul_add(K(0.25), of_pooled, factor == 0 ? K(0) : splat(factor) * slope);
}

// `sums` has the windows' dissimilarities in that many parts, for each scale and plane.
INLINE double mean_dissimilarity(const ssim_task *task, const double *sums, int64_t parts,
                                 int64_t plane, int scale) {
    double sum = 0;
    for (int64_t part = 0; part < parts; part++)
        sum += sums[(scale * task->planes + plane) * parts + part];
    return sum / (double)count_windows(task, scale);
}

// With each scale's factor f = 1 - mean, MS-SSIM's loss is 1 - prod(f^power). Its slope in a mean
// is that product times power / f.
INLINE void finish_plane(const ssim_task *task, const double *sums, int64_t parts, int64_t plane) {
    if (!task->is_product) {
        set_item_loss(task->items, plane, mean_dissimilarity(task, sums, parts, plane, 0));
        return;
    }
    double log_product = 0;
    for (int scale = 0; scale < task->scales; scale++) {
        double mean = mean_dissimilarity(task, sums, parts, plane, scale);
        double power = task->powers[scale]; // 0 leaves a scale out, unless it is NaN
        log_product += power == 0 ? 0 * mean : mean >= 1 ? -HUGE_VAL : power * log1p(-mean);
    }
    set_item_loss(task->items, plane, -expm1(log_product));
    for (int scale = 0; scale < task->scales; scale++) {
        double factor = 1 - mean_dissimilarity(task, sums, parts, plane, scale);
        double slope = exp(log_product) * task->powers[scale] / (factor > 0 ? factor : 1);
        ((real *)task->slopes)[plane * task->scales + scale] =
            (real)(slope / (double)count_windows(task, scale));
    }
}
