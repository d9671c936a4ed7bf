"""PyTorch's and optax's losses pass `cases`, but for the errors that docs/checking.md lists."""

import numpy as np
import pytest

import pylossops
from pylossops.testing import assert_matches, cases
from tests.support import peer
from tools.accuracy.row_inputs import labels_for, logits

MASKS = {"masked with -inf", "the first classes masked"}
NEAR_0_OR_1 = {
    "around the usual kinks", "saturated", "where exp overflows", "near multiples of pi/2",
    "far out", "where squares overflow", "infinite",
}  # fmt: skip


def torch_kl(f, x, teacher, temperature=1):
    log_p, q = (x / temperature).log_softmax(-1), (teacher / temperature).softmax(-1)
    return f.kl_div(log_p, q, reduction="batchmean") * temperature**2


def torch_ctc(f, x, *more, **options):
    return f.ctc_loss(x.log_softmax(-1), *more, **options)


# By our name: its function if the name differs, its keywords, and the cases that it may fail.
PYTORCH = {
    "cross_entropy": (None, "reduction weight ignore_index label_smoothing", {"all ignored"}),
    "nll_loss": (None, "reduction weight ignore_index", {"all ignored"}),
    "binary_cross_entropy_with_logits": (None, "reduction weight pos_weight", {"infinite"}),
    "binary_cross_entropy": (None, "reduction", NEAR_0_OR_1),
    "mse_loss": (None, "reduction", set()),
    "l1_loss": (None, "reduction", set()),
    "huber_loss": (None, "reduction delta", set()),
    "smooth_l1_loss": (None, "reduction beta", set()),
    "poisson_loss": (lambda f, x, t: f.poisson_nll_loss(x, t), "", {"where exp overflows"}),
    "kl_div_with_logits": (torch_kl, "temperature", MASKS),
    "ctc_loss": (torch_ctc, "reduction blank zero_infinity", {"masked with -inf"}),
}
OPTAX = {
    "cross_entropy": ("softmax_cross_entropy_with_integer_labels", {}, set()),
    "binary_cross_entropy_with_logits": ("sigmoid_binary_cross_entropy", {}, {"infinite"}),
    "sigmoid_focal_loss": ("sigmoid_focal_loss", {"alpha": 0.25}, {"infinite"}),
    "mse_loss": ("squared_error", {}, set()),
    "huber_loss": ("huber_loss", {}, set()),
    "log_cosh_loss": ("log_cosh", {}, set()),
    "hinge_loss": ("hinge_loss", {}, {"zeros and whole numbers", "small"}),
}


def by_pytorch(name, *args, **kwargs):
    torch = peer("torch")
    f, function = torch.nn.functional, PYTORCH[name][0]
    x, *more = map(torch.tensor, args)
    kwargs = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in kwargs.items()}
    more = x.requires_grad_(), *more
    loss = function(f, *more, **kwargs) if function else getattr(f, name)(*more, **kwargs)
    return loss, *torch.autograd.grad(loss.sum(), x)


def fails(op, case, got, may_fail):
    """A failure must be gross, as one by a narrow margin would be the bound's fault."""
    try:
        assert_matches(got, op, *case.args, **case.kwargs, return_grad=True)
    except AssertionError as error:
        if case.name not in may_fail:
            pytest.fail(f"{case}: {error}")
        with pytest.raises(AssertionError):
            assert_matches(got, op, *case.args, **case.kwargs, return_grad=True, slack=1e5)
        return True
    return False


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", PYTORCH)
def test_pytorch(name, dtype):
    op, (_, options, may_fail) = getattr(pylossops, name), PYTORCH[name]
    failed = [
        fails(op, case, by_pytorch(name, *case.args, **case.kwargs), may_fail)
        for case in cases(op, dtype=dtype, options=options.split())
    ]
    assert any(failed) == bool(may_fail)


def test_pytorch_on_an_ordinary_batch():
    x = logits((64, 1000))
    for name, target, options in [
        ("cross_entropy", labels_for(x), {"label_smoothing": 0.1}),
        ("binary_cross_entropy_with_logits", np.float32(x[::-1] > 0), {}),
        ("kl_div_with_logits", x[::-1].copy(), {}),
    ]:
        got = by_pytorch(name, x, target, **options)
        assert_matches(got, getattr(pylossops, name), x, target, **options, return_grad=True)


@pytest.mark.parametrize("name", OPTAX)
def test_optax(name):
    jax, op, (theirs, options, may_fail) = peer("jax"), getattr(pylossops, name), OPTAX[name]
    each = getattr(peer("optax").losses, theirs)
    function = jax.jit(jax.value_and_grad(lambda x, t: each(x, t, **options).mean()))
    # Each size is compiled anew, so one of those that are named for theirs will do.
    some = [c for c in cases(op, options=[]) if not c.name[0].isdigit() or "4099" in c.name]
    failed = [fails(op, case, function(*case.args), may_fail) for case in some]
    assert any(failed) == bool(may_fail)
