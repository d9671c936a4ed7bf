"""The gradients for a linear layer, a teacher and a regression's target."""

import itertools

import pytest

import pylossops
from pylossops._declarations import DECLARED
from tests.bridged_losses import CRF, LINEAR, PROBLEMS, SEVERAL, each_problem_of
from tests.support import nan, peer
from tests.torch.checks import compiled, upstream_for

torch = peer("torch")
ours = peer("pylossops.torch")
assert_close = torch.testing.assert_close
reductions = pytest.mark.parametrize("reduction", ["none", "mean"])
ONE_OF_EACH_KIND = [each for each in SEVERAL if not each.has_second_order or "huber" in each.name]


def of_arrays(problem, wrt, **options):
    """The loss as a function of those arrays, and their tensors."""
    tensors = {name: torch.tensor(each) for name, each in problem.named_arrays().items()}
    function, options = ours.differentiable(problem.loss), problem.options | options

    def loss(*given):
        return function(**tensors | dict(zip(wrt, given, strict=True)), **options)

    return loss, [tensors[name].requires_grad_() for name in wrt]


def test_which_arrays_have_gradients():
    regression = ["huber", "l1", "log_cosh", "mse", "pinball", "smooth_l1"]
    wanted = {f"{name}_loss": ("prediction", "target") for name in regression}
    wanted["kl_div_with_logits"] = wanted["js_div_with_logits"] = "logits", "teacher_logits"
    wanted["ssim_loss"] = wanted["ms_ssim_loss"] = "prediction", "target"
    wanted["crf_loss"] = "emissions", "transitions", "start", "end"
    wanted["linear_cross_entropy"] = "hidden", "linear_weight", "linear_bias"
    assert {each.name: DECLARED[each.name].differentiates for each in SEVERAL} == wanted


@each_problem_of(SEVERAL)
@reductions
def test_every_choice_of_arrays(problem, reduction):
    every = DECLARED[problem.name].differentiates
    upstream = upstream_for(of_arrays(problem, (), reduction=reduction)[0]())
    want = {name: problem.slope(name, upstream.numpy(), reduction=reduction) for name in every}
    for wrt in (each for n in (1, 2, 3) for each in itertools.combinations(every, n)):
        function, leaves = of_arrays(problem, wrt, reduction=reduction)
        for scale in (1, 1 / upstream.flatten()[0]):  # with 1, the gradients from forward serve
            got = torch.autograd.grad(function(*leaves), leaves, upstream * scale)
            assert_close(got, [scale * torch.tensor(want[name]) for name in wrt], atol=1e-7, rtol=0)


@each_problem_of(ONE_OF_EACH_KIND)
def test_compiled_transformed_and_exported(problem):
    function, leaves = of_arrays(problem, DECLARED[problem.name].differentiates[1:])
    want, every = torch.autograd.grad(function(*leaves), leaves), tuple(range(len(leaves)))
    assert_close(torch.autograd.grad(compiled(function)(*leaves), leaves), want)
    batch = [torch.stack([each.detach()] * 2) for each in leaves]
    got = torch.vmap(torch.func.grad(function, every))(*batch)
    assert_close([each[1] for each in got], want)
    module = type("Loss", (torch.nn.Module,), {"forward": staticmethod(function)})()
    exported = torch.export.export(module, tuple(leaves)).module()
    assert_close(torch.autograd.grad(exported(*leaves), leaves), want)


@each_problem_of([each for each in SEVERAL if each.has_second_order])
@reductions
def test_second_order_for_a_target(problem, reduction):
    for wrt in (["prediction", "target"], ["target"]):
        assert torch.autograd.gradgradcheck(
            *of_arrays(problem, wrt, reduction=reduction), fast_mode=True
        )


@pytest.mark.parametrize("size", [3, 5000], ids=["made in forward", "made in backward"])
def test_a_wider_targets_gradient_is_not_rounded_to_the_predictions_dtype(size):
    x, target = torch.ones(size, dtype=torch.float16), torch.full((size,), 1 + 2.0**-20)
    target[0] = nan
    loss = ours.differentiable(pylossops.mse_loss)(x, target.requires_grad_(), ignore_index=nan)
    (grad,) = torch.autograd.grad(loss, target)
    assert grad[0] == 0
    assert_close(grad[1:], torch.full((size - 1,), 2.0**-19 / (size - 1)), atol=0, rtol=1e-6)


@pytest.mark.parametrize(
    ("wrt", "products"), [(["hidden"], 2), (["linear_weight"], 2), (["hidden", "linear_weight"], 3)]
)
def test_a_frozen_array_saves_its_product(monkeypatch, wrt, products):
    taken, matmul = [], torch.matmul
    monkeypatch.setattr(
        torch, "matmul", lambda *args, out: taken.append(1) or matmul(*args, out=out)
    )
    function, leaves = of_arrays(LINEAR, wrt, chunk_size=None)
    (function(*leaves) / 2).backward()
    assert len(taken) == products


def test_autocast_narrows_the_products():
    tensors = {name: torch.tensor(each) for name, each in LINEAR.named_arrays().items()}
    layer = DECLARED[LINEAR.name].own
    function = ours.differentiable(LINEAR.loss)
    with torch.autocast("cpu"):
        got = function(**tensors | {name: tensors[name].float() for name in layer})
    assert got == function(**tensors | {name: tensors[name].bfloat16() for name in layer})


@each_problem_of([*PROBLEMS, LINEAR, CRF])
def test_the_declared_shape_is_the_functions_own(problem):
    declared, tensors = DECLARED[problem.name], problem.named_arrays()
    options = problem.options | {"reduction": "none"}
    want = problem.loss(**tensors, **options).shape
    assert tuple(declared.output_shape(problem.x.shape, options)) == want


def test_a_targets_gradient_is_not_rounded_to_other_16_bits():
    x, target = torch.tensor([1, 2]).half(), torch.zeros(2).bfloat16().requires_grad_()
    for scale in (2.0**16, 2.0**-40):
        (grad,) = torch.autograd.grad(
            ours.differentiable(pylossops.mse_loss)(x, target) * scale, target
        )
        assert grad.tolist() == [-scale, -2 * scale]


@pytest.mark.parametrize("beta", [1e-16, 1e-30])
def test_the_teachers_gradient_keeps_a_beta_that_one_minus_it_would_lose(beta):
    x = torch.tensor([0.0, 1, 2], dtype=torch.float64)
    teacher = torch.tensor([2.0, 0, 0], dtype=torch.float64, requires_grad=True)
    js = ours.differentiable(pylossops.js_div_with_logits)(x, teacher, beta=beta) / beta
    limit = (teacher.softmax(0) * (teacher.log_softmax(0) - x.log_softmax(0))).sum()
    got, want = (torch.autograd.grad(each, teacher)[0] for each in (js, limit))
    torch.testing.assert_close(got, want, rtol=1e-13, atol=0)


def test_a_narrower_teachers_gradient_is_computed_in_the_students_dtype():
    x, teacher = torch.tensor([1e9, 1e9 + 1], dtype=torch.float64), torch.zeros(2).requires_grad_()
    ours.differentiable(pylossops.kl_div_with_logits)(x, teacher, sample_weight=1e-60).backward()
    assert teacher.grad.tolist() == [0.25, -0.25]
