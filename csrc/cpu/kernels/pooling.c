// Max pooling of one block at a time, by the schedule that the plan has chosen.
#include "cpu/cpu.h"
#include "cpu/kernels/pooling/across_planes.h"
#include "cpu/kernels/pooling/along_rows.h"
#include "cpu/kernels/pooling/separable.h"
#include "cpu/kernels/pooling/whole_planes.h"

INLINE void pool_block(block *work, bool floats) {
    if (work->plan->lanes == ALONG_ROWS)
        pool_along_rows(work, floats);
    else if (work->plan->lanes == SEPARABLE)
        pool_separably(work, floats);
    else if (work->plan->lanes == WHOLE_PLANES)
        pool_whole_planes(work, read_unpadded(work, work->tiles[INPUT_TILE], true), floats);
    else
        pool_across_planes(work, floats);
}

static void run_chunk(void *shared_plan, int64_t chunk, int thread) {
    const pooling_plan *plan = shared_plan;
    const pooling_job *job = plan->job;
    block work = {plan, job->geometry.rows, job->geometry.columns};
    for (int which = 0; which < tiles_per_thread(plan); which++)
        work.tiles[which] =
            (key *)(plan->tiles + (thread * tiles_per_thread(plan) + which) * plan->tile_bytes);
    int64_t first = chunk * plan->chunk_blocks;
    for (int64_t number = first; number < smaller(first + plan->chunk_blocks, plan->block_count);
         number++) {
        open_block(&work, number);
        if (is_float(job->x->type))
            pool_block(&work, true);
        else
            pool_block(&work, false);
        write_keys(&work, job->y, work.tiles[VALUE_TILE]);
        write_keys(&work, job->argmax, work.tiles[INDEX_TILE]);
    }
    finish_streaming();
}

const pooling_kernels KERNEL_TABLE(pooling) = {run_chunk};
