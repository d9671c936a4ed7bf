"""Scenarios that need a real library's groups, and so separate processes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import pylossops
from pylossops import distributed, reference
from tests.oracle import assert_expected, expected_of
from tests.support import BFLOAT16, assert_same_bits
from tools.accuracy.row_inputs import logits

from .faults import FUSED, LABELS, SEVERAL, SINGLE, X, call, expect, losses
from .scenarios import scenario
from .sharded import Sharded, check_every_op, the_same

ON_BOTH, ON_MPI, ON_GLOO, ON_GPUS = {}, {}, {}, {}


def assert_loss_over(ranks, loss, shards):
    x = np.hstack([shards[rank] for rank in ranks])
    assert_expected(loss, expected_of("cross_entropy_with_softmax", x, LABELS)[1])


@scenario((3, 4), ON_BOTH)
def two_rings_that_overlap(team):
    members = {1: [0, 1], 2: list(range(1, team.size))}
    groups = {ring_id: team.subgroup(ranks) for ring_id, ranks in members.items()}
    shards = logits((team.size, 3, 4))

    def work(rank):
        mine = [ring_id for ring_id in members if rank in members[ring_id]]
        for ring_id in mine:
            distributed.register_ring(groups[ring_id], ring_id)
        found = {i: call(team, SINGLE, logits=shards[rank], ring_id=i)[1] for i in (*mine, 0)}
        for ring_id in mine:
            distributed.unregister_ring(ring_id)
        return found

    found = team.each(work)
    for ring_id, ranks in {0: range(team.size), **members}.items():
        assert_loss_over(ranks, the_same([found[rank][ring_id] for rank in ranks]), shards)
    error = team.outcomes(lambda rank: distributed.register_ring(groups[1], 1))[-1]
    distributed.unregister_ring(1)
    assert type(error) is ValueError
    assert "expected one with this rank in it" in str(error)


@scenario((2,), ON_BOTH)
def two_rings_on_two_threads(team):
    shards = {1: logits((2, 3, 4)), 2: logits((2, 3, 300))}
    for ring_id in shards:
        shared = hasattr(team.group, "Dup")  # PyTorch needs a group for each thread
        distributed.register_ring(team.group if shared else team.subgroup([0, 1]), ring_id)

    def repeat(ring_id):
        x = shards[ring_id][team.rank]
        return [call(team, SINGLE, logits=x, ring_id=ring_id)[1] for _ in range(5)]

    with ThreadPoolExecutor(2) as pool:
        found = team.each(lambda rank: list(pool.map(repeat, sorted(shards, reverse=rank == 0))))
    for ring_id, first, second in zip(shards, found[0][::-1], found[1], strict=True):
        distributed.unregister_ring(ring_id)
        assert_loss_over([0, 1], the_same(first + second), shards[ring_id])


@scenario((2,), ON_BOTH)
def two_collectives_whose_size_ignores_the_classes(team):
    comm = type(distributed._rings._rings[0])
    sizes, original = [], comm.all_gather

    def counted(self, sent, received):
        sizes.append(sent.nbytes)
        original(self, sent, received)

    with mock.patch.object(comm, "all_gather", counted):
        for width in (4, 40_000):
            call(team, FUSED, logits=logits((3, width)), weight=np.ones(2 * width))
    assert sizes == [256, 256 + 3 * 20] * 2


@scenario((2,), ON_MPI)
def the_users_own_messages_are_left_alone(team):
    want = losses(team, SINGLE)

    def work(rank):
        note, ones = np.zeros(1), np.ones(1)
        requests = [team.group.Irecv(note, team.library.ANY_SOURCE, team.library.ANY_TAG)]
        # This collective starts before the call on one rank, and after it on the other.
        loss = call(team, SINGLE)[1] if rank else None
        requests.append(team.group.Iallreduce(team.library.IN_PLACE, ones))
        loss = loss if rank else call(team, SINGLE)[1]
        team.group.Send(np.full(1, 7.0), 1 - rank)
        team.library.Request.Waitall(requests)
        return loss, note[0], ones[0]

    for loss, *users in team.each(work):
        assert_same_bits(loss, want)
        assert users == [7, 2]


@scenario((2,), ON_MPI)
def an_intercommunicator_is_refused(team):
    between = team.library.COMM_SELF.Create_intercomm(0, team.group, 1 - team.rank)
    for error in team.outcomes(lambda rank: call(team, FUSED, group=between)):
        assert type(error) is TypeError
        assert "group is an intercommunicator" in str(error)


@scenario((2,), ON_MPI)
def the_other_library_is_not_imported(team):
    losses(team, FUSED)
    assert "torch" not in sys.modules


def tensors_on(device):
    def place(array, rank):
        torch = sys.modules["torch"]
        if array.dtype == BFLOAT16:
            return torch.tensor(array.astype("f4"), device=device).bfloat16()
        return torch.tensor(array, device=device)

    return place


@scenario((1, 2), ON_GLOO)
def tensors(team):
    for dtype in ("f8", BFLOAT16):
        check_every_op(Sharded(team, place=tensors_on("cpu")), logits((5, 12), dtype))


@scenario((1, 2), ON_GLOO)
def inference_mode(team):
    with sys.modules["torch"].inference_mode():
        check_every_op(Sharded(team, place=tensors_on("cpu"), in_place=True), logits((5, 12)))
        buffers = distributed._rings._rings[0].allocate("float32", 1, False)
    # The PyTorch versions whose Gloo copes with inference tensors would not show this.
    assert not any(each.is_inference() for each in buffers)


@scenario((2,), ON_GLOO)
def a_compiled_caller_breaks_its_graph(team):
    torch, graphs = sys.modules["torch"], []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def step(x, labels):
        loss = distributed.cross_entropy(x + 1, labels, team.group, reduction="none")
        return loss + pylossops.c_softmax_with_cross_entropy(x, labels)[1][:, 0]

    shards, compiled = logits((2, 3, 4)), torch.compile(step, backend=backend)
    found = team.each(lambda r: compiled(torch.tensor(shards[r]), torch.tensor(LABELS)).numpy())
    want = reference.cross_entropy(np.hstack(shards), LABELS, reduction="none")
    np.testing.assert_allclose(the_same(found), 2 * want, rtol=1e-5, atol=1e-6)
    assert len(graphs) == 2  # before the calls and after them, and none of their insides


@scenario(SEVERAL, ON_GLOO)
def a_tensor_that_requires_grad_on_one_rank(team):
    tracked = sys.modules["torch"].tensor(X, requires_grad=True)
    expect(team, [(FUSED, {"logits": tracked}, TypeError, "logits requires grad.*pylossops.torch")])


@scenario((2,), ON_GLOO)
def a_dtensor_or_a_pending_collective_on_one_rank(team):
    from torch.distributed._functional_collectives import all_reduce
    from torch.distributed._tensor import DTensor, init_device_mesh

    x = sys.modules["torch"].tensor(X)
    spread, pending = (
        DTensor.from_local(x, init_device_mesh("cpu", (2,))),
        all_reduce(x, "sum", team.group),
    )
    expect(
        team,
        [
            (FUSED, {"logits": spread}, TypeError, r"logits is a DTensor.*to_local\(\)"),
            (FUSED, {"logits": pending}, TypeError, r"logits is a.*Collective.*wait\(\)"),
        ],
    )
    assert_same_bits(pylossops.relu(pending.wait()), pylossops.relu(2 * x))


@scenario((2,), ON_GLOO)
def none_is_the_default_group(team):
    assert_same_bits(losses(team, FUSED, lambda rank: {"group": None}), losses(team, FUSED))
    assert "mpi4py" not in sys.modules


@scenario((2,), ON_GLOO)
def two_rings_on_one_group_are_told_apart(team):
    distributed.register_ring(team.group, 1)
    errors = team.outcomes(lambda rank: call(team, SINGLE, ring_id=rank))
    distributed.unregister_ring(1)
    assert all("disagree on ring_id: rank 0 has 0 and rank 1 has 1" in str(e) for e in errors)


@scenario((2,), ON_GPUS)
def shards_on_a_gpu(team):
    ops = Sharded(team, place=lambda array, rank: pylossops.cuda.to_device(array), in_place=True)
    check_every_op(ops, logits((5, 600)))
