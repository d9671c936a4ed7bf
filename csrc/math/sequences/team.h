// A recurrence here is written once, for a team that takes one sequence: a thread on a CPU, and a
// block on a GPU. cpu/team.h and cuda/sequences/team.cuh define these, and the includer has one:
//   team                       with its working `memory`
//   FOR_OWN(i, count)          shares the numbers below `count` among the team
//   FOR_OWN_LANES(i, from, to) the same, a lane at a time. The last may reach past `to`
//   team_wait()                makes what each has written visible to all
//   team_leads()               is true for one of them
//   max_in_team, sum_in_team   give each a real from all of their lanes, and wait
//   least_in_team              the same for an integer
//   read_row, write_row        convert a whole row_values from or to reals, and wait
//   gather(reals, indices)     a lane of those reals
//   keeps_going(team, work)    is false once the call is interrupted. `work` is in nanoseconds
#pragma once

#include "core/frame_rows.h"
#include "simd/lanes.h"

// For a sequence's few float64 steps, which stay out of a float32 GPU kernel's own code.
#ifdef __CUDACC__
#define FLOAT64_FORMULA RARE_FORMULA
#else
#define FLOAT64_FORMULA FORMULA
#endif

#define LOG_ZERO (-(real)INFINITY)

// A log-score from here on, or NaN, makes its sequence NaN. So no sum of them overflows upwards.
#define TOO_LARGE_SCORE BY_PRECISION(INFINITY, 1e250)

// The maximum of some log-scores, in which NaN counts as infinity.
FORMULA lane larger_log_score(lane max, lane x) {
    return at_least(max, where(is_nan(x), K(INFINITY), x));
}

FORMULA void fill_reals(real *to, int64_t count, real value) {
    FOR_OWN(i, count)
        to[i] = value;
    team_wait();
}
