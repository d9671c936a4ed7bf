"""The functions for language models under autograd, against PyTorch's and TRL's formulas."""

import pytest

import pylossops
from tests.support import nan, peer
from tests.torch.checks import FLOATS, compiled

torch = peer("torch")
ours = peer("pylossops.torch")
assert_close = torch.testing.assert_close
of_logits = ours.differentiable(pylossops.token_log_probs)
of_layer = ours.differentiable(pylossops.linear_token_log_probs)
LABELS = torch.tensor([[0, -100, 6], [2, 2, 5]])
OPTIONS = {"temperature": 0.7, "softcap": 4.0}


def leaves(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in shapes]


def plain(x):
    log_p = (4 * torch.tanh(x.double() / 4) / 0.7).log_softmax(-1)
    outputs = (
        log_p.gather(-1, LABELS.clamp(min=0)[..., None])[..., 0],
        -(log_p.exp() * log_p).sum(-1),
    )
    return tuple(each * (LABELS >= 0) for each in outputs)


FORMS = {  # ours, PyTorch's, and the shapes of their leaves
    "logits": (lambda x: of_logits(x, LABELS, **OPTIONS), plain, [(2, 3, 7)]),
    "layer": (
        lambda h, w, b: of_layer(h, w, LABELS, linear_bias=b, chunk_size=2, **OPTIONS),
        lambda h, w, b: plain(h @ w.T + b),
        [(2, 3, 4), (7, 4), (7,)],
    ),
}
every_form = pytest.mark.parametrize(("function", "peers", "shapes"), FORMS.values(), ids=FORMS)


def objective(function, used=(0, 1)):
    def total(*inputs):
        outputs = function(*inputs)
        return sum((outputs[i] * torch.tensor([1, -2, 0.5]).roll(i)).sum() for i in used)

    return total


def with_gradients(function, inputs):
    loss = function(*inputs)
    return loss, torch.autograd.grad(loss, inputs)


@every_form
@pytest.mark.parametrize("used", [(0, 1), (0,), (1,)], ids=str)
def test_either_output_or_both(function, peers, shapes, used):
    inputs = leaves(*shapes)
    assert_close(function(*inputs), peers(*inputs))
    assert_close(*(with_gradients(objective(each, used), inputs) for each in (function, peers)))


@every_form
def test_compiled_transformed_and_exported(function, peers, shapes):
    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return objective(function)(*inputs)

    inputs, func = leaves(*shapes), torch.func
    want = with_gradients(objective(peers), inputs)
    for each in (
        compiled(objective(function)),
        torch.export.export(Module(), tuple(inputs)).module(),
    ):
        assert_close(with_gradients(each, inputs), want)
    batch = [torch.stack([each.detach()] * 2) for each in inputs]
    assert_close(func.vmap(func.grad(objective(function)))(*batch)[1], want[1][0])
    assert_close(*(func.jacrev(each)(*inputs) for each in (function, peers)))
    jacobians = (
        torch.autograd.functional.jacobian(each, tuple(inputs), vectorize=True)
        for each in (function, peers)
    )
    assert_close(*jacobians)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_dtypes_and_outputs_that_change_in_place(dtype):
    (x,) = leaves((2, 3, 7), dtype=dtype)
    log_prob, entropy = of_logits(x, LABELS, **OPTIONS)
    assert_close((log_prob, entropy), tuple(each.float() for each in plain(x)))
    entropy *= 2
    (want,) = torch.autograd.grad(plain(x), x, [torch.full((2, 3), n) for n in (1.0, 2.0)])
    assert_close(torch.autograd.grad((log_prob + entropy).sum(), x)[0], want)


def test_a_row_that_is_masked_afterwards_may_hold_nan():
    x = torch.tensor([[0, 0], [nan, 0]], requires_grad=True)
    log_prob, entropy = of_logits(x, [1, 0])
    (log_prob[0] + entropy[0]).backward()
    assert x.grad.tolist() == [[-0.5, 0.5], [0, 0]]


def test_no_second_order():
    (x,) = leaves((2, 3, 7))
    (grad,) = torch.autograd.grad(of_logits(x, LABELS)[0].sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second-order gradients only for"):
        grad.square().sum().backward()


def test_the_options_of_the_linear_loss():
    inputs, weights = leaves((2, 3, 4), (7, 4)), torch.tensor([1.0, 0.5, 2.0]).double()

    def unfused(h, w):
        x = 2 * torch.tanh(h @ w.T / 2)
        losses = torch.nn.functional.cross_entropy(x.mT, LABELS, reduction="none")
        kept = weights * (LABELS >= 0)
        return ((losses + 0.1 * x.logsumexp(-1) ** 2) * kept).sum() / kept.sum()

    def fused(h, w):
        return ours.linear_cross_entropy(h, w, LABELS, softcap=2, z_loss=0.1, sample_weight=weights)

    assert_close(with_gradients(fused, inputs), with_gradients(unfused, inputs))


def test_against_trls_log_probabilities_and_entropy():
    utils, labels = peer("trl.trainer.utils"), LABELS.clamp(min=0)

    def trl(x):
        return utils.selective_log_softmax(x / 0.7, labels), utils.entropy_from_logits(x / 0.7)

    functions = lambda x: of_logits(x, labels, temperature=0.7), trl
    assert_close(
        *(
            with_gradients(objective(each), leaves((2, 3, 7), dtype=torch.float32))
            for each in functions
        )
    )


@pytest.mark.parametrize("beta", [0, 0.1, 0.5, 1])
def test_against_trls_generalized_jsd(beta):
    """It has no factor of T squared, and its two ends are the KL divergences."""
    trl = peer("trl.experimental.gkd").GKDTrainer.generalized_jsd_loss
    loss, own = pylossops.js_div_with_logits, {"beta": beta}
    if beta in (0, 1):
        loss, own = pylossops.kl_div_with_logits, {"reverse": beta == 1}

    def function(x, teacher):
        return (
            ours.differentiable(loss)(x, teacher, temperature=2, sample_weight=LABELS >= 0, **own)
            / 4
        )

    inputs = leaves((2, 2, 3, 7), dtype=torch.float32)[0].unbind()
    want = with_gradients(lambda x, teacher: trl(x, teacher, LABELS, beta, 2.0), inputs)
    assert_close(with_gradients(function, inputs), want)
