// Chooses among the topologies of a sequence_job that a team runs.
#pragma once

#include "math/sequences/alignment.h"
#include "math/sequences/rnnt.h"

// A team's working memory, for sequences of up to those lengths.
INLINE int64_t lattice_bytes(const sequence_job *job, int64_t frames, int64_t length) {
    alignment_work alignment;
    rnnt_work rnnt;
    return job->topology == ALIGNMENT
               ? lay_out_alignment(&alignment, NULL, job, frames, smaller(length, frames))
           : job->topology == RNNT ? lay_out_rnnt(&rnnt, NULL, frames, length)
                                   : 0;
}

// Returns the sequence's loss, if it has one. `scale` multiplies its gradient.
FORMULA double run_lattice(team *own, const sequence_job *job, target_sequence sequence,
                           double scale) {
    if (job->topology == RNNT)
        return run_rnnt(own, job, sequence, scale);
    if (job->topology == RNNT_PATCH)
        patch_rnnt_gradient(own, job, sequence);
    else
        run_alignment(own, job, sequence);
    return 0;
}
