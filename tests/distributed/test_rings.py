"""Rings, groups, messages and the errors of one process, and the references themselves."""

import re

import mpmath
import numpy as np
import pytest

import pylossops
from pylossops import cuda, distributed, reference
from pylossops.distributed import _consistency, _forward, _headers
from pylossops.distributed._communicators import TorchCommunicator
from pylossops.testing import gradcheck
from tests.distributed.ranks.faults import FUSED, LABELS, MANY, X, call, disagreement, expect
from tests.distributed.ranks.sharded import MULTI, SINGLE, many_labels_for
from tests.distributed.ranks.teams import ThreadTeam
from tests.oracle import assert_expected, expected_of
from tests.support import (
    BFLOAT16,
    assert_accurate,
    assert_same_bits,
    peer,
    run_python,
    to_long_double,
)
from tools.accuracy.row_inputs import factors, labels_for, logits

WIDE = logits((3, 6))
CALLS = {
    SINGLE: (WIDE, LABELS),
    f"{SINGLE}_grad": (WIDE, LABELS, 1.0),
    MULTI: (WIDE, MANY, np.ones((3, 2))),
    f"{MULTI}_grad": (WIDE, MANY, np.ones((3, 2)), 1.0),
}
every_op = pytest.mark.parametrize("name", CALLS)


def raises(kind, function, pattern):
    return pytest.raises(kind, match=rf"^{re.escape(function)}\(\): .*{pattern}")


def test_importing_loads_no_library_and_shows_only_the_public_names():
    run_python(
        """
        import sys, pylossops.distributed as module
        assert not {"mpi4py", "torch"} & set(sys.modules)
        public = [name for name in dir(module) if not name.startswith("_")]
        assert public == module.__all__ == ["cross_entropy", "register_ring", "unregister_ring"]
        """
    )


@every_op
def test_places_that_make_no_sense(name):
    for place, kind, pattern in [
        ({"ring_id": 3}, ValueError, "ring_id is 3.*register_ring"),
        ({"rank": 1}, ValueError, "ring_id is 0, with rank=1.*register_ring"),
        ({"rank": 1, "nranks": 1}, ValueError, "rank is 1, expected less than nranks, 1"),
        ({"rank": 2, "nranks": 2}, ValueError, "rank is 2, expected less than nranks, 2"),
        ({"nranks": -1}, ValueError, "nranks is -1"),
        ({"ring_id": 10**5000}, ValueError, "ring_id is too large"),
        ({"ring_id": []}, TypeError, "ring_id has type list"),
        ({"rank": 0.0}, TypeError, "rank has type float"),
        ({"nranks": True}, TypeError, "nranks has type bool"),
    ]:
        with raises(kind, name, pattern):
            getattr(pylossops, name)(*CALLS[name], **place)
    getattr(pylossops, name)(*CALLS[name], ring_id=3, nranks=1)


@every_op
def test_several_ranks_need_a_ring_only_going_forward(name):
    op = getattr(pylossops, name)
    if name.endswith("_grad"):
        assert op(*CALLS[name], nranks=2).shape == WIDE.shape
        with raises(ValueError, name, ""):
            op(*CALLS[name], nranks=2**62)  # more classes than 64 bits can count
        with ThreadTeam(3), raises(ValueError, name, "nranks is 2, expected 0 and 3, as in ring 0"):
            op(*CALLS[name], nranks=2)
    else:
        with raises(ValueError, name, "nranks=2, expected a ring"):
            op(*CALLS[name], nranks=2)


@every_op
def test_bad_arrays(ops, name):
    x, label, *rest = CALLS[name]
    for arguments, kind, pattern in [
        ((x[:, :5], label), ValueError, r"label is 5 at position \(1,.*0 to 4"),
        ((x, label[:2]), ValueError, r"label has shape \(2,"),
        ((x[:, :0], label), ValueError, "class"),
        ((x[0, 0], label), ValueError, r"has shape \(\)"),
        ((x.astype("c8"), label), TypeError, "has dtype complex64"),
    ]:
        with raises(kind, name, pattern):
            getattr(ops, name)(*arguments, *rest)
    before = x.copy()
    with raises(ValueError, name, "label is -100"):
        out = x if name.endswith("_grad") else (x, None)
        getattr(ops, name)(x, label * 0 - 100, *rest, ignore_index=None, out=out)
    assert_same_bits(x, before)


def test_multi_label_shapes_never_broadcast():
    for label, weight in [(MANY, 1.0), (MANY, np.ones(2)), (LABELS, np.ones(3))]:
        with raises(ValueError, MULTI, "has shape"):
            getattr(pylossops, MULTI)(WIDE, label, weight)
    with raises(ValueError, f"{MULTI}_grad", r"loss_grad has shape \(3, 2\)"):
        getattr(pylossops, f"{MULTI}_grad")(WIDE, MANY, np.ones((3, 2)), np.ones((3, 2)))


def test_what_is_no_group():
    for group, pattern in [(0, "has type int"), ("world", "has type str"), (None, "is None")]:
        with raises(TypeError, FUSED, f"group {pattern}"):
            distributed.cross_entropy(WIDE, LABELS, group)
        with raises(TypeError, "distributed.register_ring", f"group {pattern}"):
            distributed.register_ring(group)
    with raises(ValueError, "distributed.register_ring", "ring_id is -1"):
        distributed.register_ring(ThreadTeam(1).group, -1)


def test_a_ring_is_replaced_and_forgotten():
    def grad():
        return pylossops.c_softmax_with_cross_entropy_grad([[0.5]], [2], 1.0, ring_id=5)

    distributed.register_ring(ThreadTeam(3).group, 5)
    assert grad().tolist() == [[0.5]]
    distributed.register_ring(ThreadTeam(2).group, 5)
    with pytest.raises(ValueError, match="expected a class from 0 to 1"):
        grad()
    for _ in range(2):
        distributed.unregister_ring(5)
        with pytest.raises(ValueError, match="register_ring"):
            grad()


def test_no_classes_on_any_rank():
    with ThreadTeam(2) as team:
        for function in (FUSED, SINGLE, MULTI):
            empty = {"logits": X[:, :0], **({"weight": None} if function == FUSED else {})}
            for error in team.outcomes(lambda rank: call(team, function, **empty)):  # noqa: B023
                assert type(error) is ValueError
                assert "class" in str(error)


@pytest.mark.parametrize(("dtype", "size"), [("f2", 4), ("f4", 4), ("f8", 8)])
def test_bytes_sent(dtype, size):
    with ThreadTeam(2) as team:
        for width in (4, 5000):
            x = logits((3, width), dtype)
            team.each(lambda rank, x=x: call(team, FUSED, logits=x, weight=None))
            team.each(lambda rank, x=x: call(team, MULTI, logits=x))
            team.each(lambda rank, x=x: getattr(pylossops, f"{SINGLE}_grad")(x, LABELS, 1.0))
    assert team.group.sent_bytes == [256, 256 + 3 * 5 * size, 256, 256 + 3 * 6 * size] * 2


def test_the_options_add_nothing_to_what_is_sent():
    def sent(**options):
        with ThreadTeam(2) as team:
            team.each(lambda rank: call(team, FUSED, **options))
        return team.group.sent_bytes

    assert sent(softcap=30, z_loss=1e-4, sample_weight=[1, 0, 2]) == sent()


class Unreadable:
    def __init__(self, error):
        self.error = error

    def __array__(self, *arguments, **options):
        raise self.error


@pytest.mark.parametrize(
    ("error", "kind", "ending"),
    [
        (MemoryError(), MemoryError, "MemoryError"),
        (KeyError("disk"), RuntimeError, "KeyError: 'disk'"),
        (ValueError("é" * 500), ValueError, "éé..."),
    ],
    ids=["without a message", "of another kind", "too long"],
)
def test_any_exception_reaches_the_other_ranks(error, kind, ending):
    with ThreadTeam(2) as team:
        other, own = team.outcomes(lambda i: call(team, SINGLE, logits=[X, Unreadable(error)][i]))
    assert error in (own, own.__cause__)
    assert type(other) is kind
    assert str(other).startswith(f"{SINGLE}(): on rank 1, ")
    assert str(other).endswith(ending)


def test_a_rank_that_cannot_allocate_its_messages(monkeypatch):
    with ThreadTeam(2) as team:
        allocate = team.group.allocate

        def failing(dtype, *layout):
            if team.group.rank == 1 and dtype != "uint8":
                raise MemoryError("full")
            return allocate(dtype, *layout)

        monkeypatch.setattr(team.group, "allocate", failing)
        assert list(map(type, team.outcomes(lambda rank: call(team, FUSED)))) == [MemoryError] * 2


def test_the_longest_fields_fit_a_header():
    shape = (*[1] * 28, 0, 10**9)
    options = {"ignore_index": -(2**63), "validate": True}
    logits = np.zeros((*shape, 2), BFLOAT16)
    label = np.zeros((*shape, 10**9), "i1")
    many = {"label": label[..., :100], "smooth_weight": label[..., :100]}
    many["sum_multi_label_loss"] = False
    fused = {"target": label[..., 0], "weight": [1, 2], "label_smoothing": 2.2250738585072014e-308}
    fused |= dict.fromkeys(["softcap", "z_loss"], fused["label_smoothing"])
    fused |= {"sample_weight": 2, "reduction": "mean", "return_grad": False}
    # Only the multi-label op has a ring, and needs room for any number of labels in a row.
    for function, ring_id, arguments, room in [
        (MULTI, 2**63 - 1, many, len(str(2**63))),
        (FUSED, None, fused, 0),
    ]:
        shard = _consistency.describe(
            function, ring_id, {"logits": logits, **arguments, **options}, "cuda", 0
        )
        assert len(shard.text()) + room <= _headers.TEXT_BYTES


def test_batch_shapes_that_differ_only_far_in():
    first, second = (*[1] * 25, 3, 1), (*[1] * 25, 1, 3)
    changes = {"logits": X.reshape(*second, 4), "label": LABELS.reshape(second)}
    common = {"logits": X.reshape(*first, 4), "label": LABELS.reshape(first)}
    with ThreadTeam(2) as team:
        expect(team, [disagreement(SINGLE, "the batch shape of logits", **changes)], **common)


@pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
def test_nccl_on_the_hardware(tmp_path):
    """One GPU holds only one NCCL rank, which the public call would run without a collective."""
    torch = peer("torch")
    if not (torch.cuda.is_available() and torch.distributed.is_nccl_available()):
        pytest.skip("this PyTorch was built without NCCL")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        comm = TorchCommunicator(torch.distributed.group.WORLD)
        assert comm.allocate("uint8", 1, False)[0].is_cuda
        x, label = torch.tensor(WIDE, device="cuda"), torch.tensor(LABELS, device="cuda")
        arguments = {"logits": x, "label": label, "ignore_index": -100, "validate": True}
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            _, loss = _forward.across_ranks(SINGLE, comm, 0, arguments, None, None)
            assert_expected(loss.cpu().numpy(), expected_of(SINGLE, WIDE, LABELS)[1])
    finally:
        torch.distributed.destroy_process_group()


# The references


def test_reference_losses_against_mpmath():
    x = logits((4, 7), "f8")
    label, weight = many_labels_for(x, 3), factors((4, 3), "f8")
    want = np.zeros((4, 3), np.longdouble)
    for row, j in np.argwhere(label != -100):
        log_sum = mpmath.log(sum(mpmath.exp(value) for value in x[row].tolist()))
        want[row, j] = to_long_double(float(weight[row, j]) * (log_sum - x[row, label[row, j]]))
    multi = getattr(reference, MULTI)
    assert_accurate(multi(x, label, weight, sum_multi_label_loss=False)[1], want)
    assert_accurate(multi(x, label, weight)[1], want.sum(1, keepdims=True))
    single = getattr(reference, SINGLE)(x, label[:, 0])[1]
    assert_accurate(single, want[:, :1] / weight[:, :1])


@pytest.mark.parametrize("module", [pylossops, reference], ids=["kernels", "reference"])
def test_gradients_against_finite_differences(module):
    x = logits((4, 7), "f8")
    many = many_labels_for(x, 3), np.random.default_rng(9).normal(size=(4, 3))
    for name, arguments, options in [
        (SINGLE, (labels_for(x, ignored=0.3),), {}),
        (MULTI, many, {}),
        (MULTI, many, {"sum_multi_label_loss": False}),
    ]:
        check_gradient(
            getattr(module, name), getattr(module, f"{name}_grad"), x, arguments, options
        )


def check_gradient(forward, backward, x, arguments, options):
    gradcheck(
        lambda x: forward(x, *arguments, **options)[1],
        lambda x, g: backward(forward(x, *arguments, **options)[0], *arguments, g, **options),
        x,
    )


def test_references_do_not_pretend_to_communicate():
    with pytest.raises(ValueError, match="expected one rank"):
        reference.c_softmax_with_cross_entropy(WIDE, LABELS, nranks=2)
