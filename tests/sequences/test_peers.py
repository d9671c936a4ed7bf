"""The CRF against pytorch-crf, and `c_ops`' sequences against Paddle. Its RNN-T checks ours too."""

import numpy as np
import pytest

import pylossops
from pylossops import c_ops
from tests.peers import assert_agree, with_gradient
from tests.sequences.checks import labels, logits
from tests.sequences.test_crf import field
from tests.support import both_precisions, peer


def test_pytorch_crf():
    torch, model = peer("torch"), peer("torchcrf").CRF(5, batch_first=True).double()
    x, tags, transitions, ends = field((3, 8, 5), "f8")
    mask = np.arange(8) < [[8], [1], [5]]
    parameters = model.transitions, model.start_transitions, model.end_transitions
    for parameter, values in zip(parameters, (transitions, *ends.values()), strict=True):
        parameter.data = torch.tensor(values)
    want = with_gradient(torch, lambda *given: -model(*given, reduction="mean"), 1, x, tags, mask)
    loss, grads = pylossops.crf_loss(x, tags, transitions, mask=mask, **ends, return_grad=True)
    assert_agree([loss, *grads], want + [each.grad.numpy() for each in parameters], 64)
    best = pylossops.crf_decode(x, transitions, mask=mask, **ends)[0]
    assert [row[row >= 0].tolist() for row in best] == model.decode(*map(torch.tensor, (x, mask)))


def paddles(name, *arguments):
    paddle = peer("paddle")
    given = (paddle.to_tensor(a) if isinstance(a, np.ndarray) else a for a in arguments)
    results = getattr(paddle._C_ops, name)(*given)
    return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]


@both_precisions
def test_warpctc(dtype):
    """The last target is impossible."""
    arguments = (
        logits((9, 3, 5), dtype),
        np.int32(labels((3, 4), 5)),
        *np.int64([[9, 6, 2], [4, 2, 3]]),
    )
    for by_times in (False, True):
        assert_agree(
            [c_ops.warpctc(*arguments, 0, by_times)], paddles("warpctc", *arguments, 0, by_times)
        )


@both_precisions
@pytest.mark.parametrize("fastemit", [0.0, 0.25])
def test_warprnnt(dtype, fastemit):
    paddle, x = peer("paddle"), logits((3, 7, 5, 6), dtype)
    others = np.int32(labels((3, 4), 6, 5)), *np.int32([[7, 1, 4], [4, 2, 0]])
    assert_agree(
        [c_ops.warprnnt(x, *others, 5, fastemit)], paddles("warprnnt", x, *others, 5, fastemit)
    )

    def theirs(x, *others):
        return paddle._C_ops.warprnnt(paddle.nn.functional.log_softmax(x), *others, 5, fastemit)

    got = pylossops.rnnt_loss(
        x, *others, blank=5, fastemit=fastemit, reduction="none", return_grad=True
    )
    assert_agree(got, with_gradient(paddle, theirs, np.ones(3), x, *others), 256)


@both_precisions
@pytest.mark.parametrize("has_end_tags", [False, True])
def test_viterbi_decode(dtype, has_end_tags):
    x, _, transitions, _ = field((4, 9, 6), dtype)
    arguments = x, transitions, np.int64([7, 1, 2, 5]), has_end_tags
    (scores, path), want = c_ops.viterbi_decode(*arguments), paddles("viterbi_decode", *arguments)
    assert_agree([scores], want[:1])
    np.testing.assert_array_equal(path, want[1], strict=True)
    with pytest.raises(ValueError, match=r"^viterbi_decode\(\): lengths is .* from 0 to 9"):
        c_ops.viterbi_decode(x, transitions, [10, 1, 1, 1], has_end_tags)


def test_errors_have_paddles_names():
    x, label = np.zeros((1, 3, 2, 4)), [[1]]
    with pytest.raises(ValueError, match=r"^warprnnt\(\): fastemit_lambda is -1"):
        c_ops.warprnnt(x, label, [3], [1], 0, -1.0)
    with pytest.raises(ValueError, match=r"^warprnnt\(\): label .* past label_lengths"):
        c_ops.warprnnt(x, [[7]], [3], [1], 0, 0.0)
    with pytest.raises(ValueError, match=r"^warprnnt\(\): input has shape .* 1 or more for U"):
        c_ops.warprnnt(x[:, :, :0], label, [3], [1], 0, 0.0)
    with pytest.raises(ValueError, match=r"^warpctc\(\): logits_length "):
        c_ops.warpctc(x[0, :, :1], label, [4], [1], 0, False)
