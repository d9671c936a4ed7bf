// A thread as the team of math/sequences/team.h.
#pragma once

#include "cpu/queue.h"
#include "cpu/row_values.h"
#include "cpu/strided.h"
#include "simd/lanes.h"

#define FOR_OWN(i, count) for (int64_t i = 0, end_##i = (count); i < end_##i; i++)
#define FOR_OWN_LANES(i, from, to) \
    for (int64_t i = (from), end_##i = (to); i < end_##i; i += LANE_REALS)

INLINE void team_wait(void) {}
INLINE bool team_leads(void) { return true; }
INLINE int64_t least_in_team(int64_t value) { return value; }

#ifndef ISA_scalar
INLINE real max_in_team(lane x) { return max_lanes(x); }
INLINE real sum_in_team(lane x) { return sum_lanes(x); }

INLINE lane gather(const real *x, const int64_t *indices) {
    lane gathered = K(0);
    UNROLL
    for (int i = 0; i < LANES; i++)
        gathered[i] = x[indices[i]];
    return gathered;
}
#endif

// Only the first axis is set, as a view is large.
INLINE void view_of_row(view *to, row_values row, int64_t count) {
    to->data = row.data;
    to->type = row.type;
    to->swapped = row.swapped;
    to->ndim = 1;
    to->shape[0] = count;
    to->strides[0] = row.stride;
}

INLINE void read_row(real *to, row_values row, int64_t count) {
    view from;
    view_of_row(&from, row, count);
    read_reals(kernels_for(REAL_DTYPE), (char *)to, &from, 0, count);
}

INLINE void write_row(row_values row, const real *from, int64_t count) {
    view to;
    view_of_row(&to, row, count);
    write_reals(kernels_for(REAL_DTYPE), &to, 0, count, (const char *)from);
}
