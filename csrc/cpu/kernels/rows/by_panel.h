// The softmax a panel at a time, for a job that has its own work to do across rows. Its plan is
// from plan_whole_panels.
#pragma once

#include "cpu/kernels/rows/operands.h"

#define measure_panel KERNEL_TABLE(measure_panel) // each build has its own
#define store_panel KERNEL_TABLE(store_panel)

// Gives the panel those rows and their statistics, and leaves their exponentials in the tile of
// EMITTED. It `is_new` unless it has been measured before.
void measure_panel(const segment *, int64_t first, int64_t count, bool is_new);

// Writes what that tile now holds to the job's result.
void store_panel(const segment *);
