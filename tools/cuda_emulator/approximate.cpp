// The approximate instructions, each as wrong as the PTX manual allows: a number of ULP from the
// correctly rounded result, in a direction that a hash of the operand picks.
#include "cuda_runtime.h"

#include <cfloat>
#include <cmath>
#include <cstring>

namespace {

float flushed(float x) { return std::fabs(x) < FLT_MIN ? std::copysign(0.0F, x) : x; }

float off_by(int ulps, float operand, double exact) {
    uint32_t bits;
    memcpy(&bits, &operand, sizeof bits);
    int exponent;
    float result = (float)exact;
    // The instructions work on the fraction alone, so they hit a power of two exactly.
    if (std::isnormal(result) && std::fabs(std::frexp(exact, &exponent)) != 0.5)
        for (int step = 0; step < ulps; step++)
            result = std::nextafter(result, (bits * 2654435761U) >> 31 ? FLT_MAX : -FLT_MAX);
    return flushed(result);
}

} // namespace

float ex2_approx(float x) { return off_by(2, x, std::exp2((double)flushed(x))); }
float rcp_approx(float x) { return off_by(1, x, 1 / (double)flushed(x)); }
// Its bound is a relative 2^-22.9, which this can only exceed.
float rsqrt_approx(float x) { return off_by(2, x, 1 / std::sqrt((double)flushed(x))); }
