"""Groups of ranks behind one interface, so that a check is written once, as a single program.

In a team of processes each one runs the whole check on the same gathered outcomes. An assertion
therefore fails on all of them or on none, and they stay in step.
"""

import datetime
import sys
import threading

import numpy as np

from pylossops import distributed
from pylossops.distributed._communicators import Communicator

SECONDS = 60  # that a rank waits for the others


def attempt(work, rank):
    try:
        return work(rank)
    except Exception as error:
        return error


class Team:
    """Has `size`, `group` and `device`. Within `with`, the group is ring 0."""

    device = None

    def outcomes(self, work):
        """What `work(rank)` returned or raised on each rank."""
        return self.gather(attempt(work, self.rank))

    def each(self, work):
        outcomes = self.outcomes(work)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def __enter__(self):
        distributed.register_ring(self.group)
        return self

    def __exit__(self, *error):
        distributed.unregister_ring()


class ThreadCommunicator(Communicator):
    """A rank for each thread. One runs at a time, until it gets to a collective."""

    def __init__(self, size):
        self.size = size
        self.turn = threading.Lock()
        self.barrier = threading.Barrier(size, timeout=SECONDS)
        self.local = threading.local()
        self.messages = [None] * size
        self.sent_bytes = []  # by rank 0, in each collective

    @property
    def rank(self):
        return getattr(self.local, "rank", 0)

    def all_gather(self, sent, received):
        self.messages[self.rank] = sent
        if self.rank == 0:
            self.sent_bytes.append(sent.nbytes)
        self.turn.release()
        try:
            self.barrier.wait()
            np.stack(self.messages, out=received, casting="no")
            self.barrier.wait()
        finally:
            self.turn.acquire()


class ThreadTeam(Team):
    def __init__(self, size, device=None):
        self.size, self.device, self.group = size, device, ThreadCommunicator(size)

    def outcomes(self, work):
        outcomes = [None] * self.size

        def run(rank):
            self.group.local.rank = rank
            with self.group.turn:
                outcomes[rank] = attempt(work, rank)

        threads = [threading.Thread(target=run, args=(rank,)) for rank in range(self.size)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not self.group.barrier.broken, f"a rank was left waiting: {outcomes}"
        return outcomes


class MpiTeam(Team):
    def __init__(self):
        from mpi4py import MPI

        self.library, self.group = MPI, MPI.COMM_WORLD
        self.rank, self.size = self.group.rank, self.group.size
        self.gather = self.group.Dup().allgather

    def subgroup(self, ranks):
        """Called by all. Those that are left out get the library's own token for that."""
        return self.group.Split(0 if self.rank in ranks else self.library.UNDEFINED)

    def close(self):
        self.library.Finalize()


class GlooTeam(Team):
    def __init__(self, store, rank, size):
        import torch.distributed

        self.library, self.rank, self.size = torch.distributed, rank, size
        self.library.init_process_group(
            "gloo", f"file://{store}", datetime.timedelta(seconds=SECONDS), size, rank
        )
        self.group = self.library.group.WORLD

    def gather(self, value):
        values = [None] * self.size
        with sys.modules["torch"].inference_mode(False):  # PyTorch 2.4 fails in it
            self.library.all_gather_object(values, value)
        return values

    def subgroup(self, ranks):
        return self.library.new_group(list(ranks))

    def close(self):
        # PyTorch 2.4 deadlocks if a group ends while its thread is still freeing Python's tensors.
        self.library.barrier()
        self.library.destroy_process_group()
