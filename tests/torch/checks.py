"""What the tests of pylossops.torch share."""

from tests.support import peer

torch = peer("torch")
ours = peer("pylossops.torch")

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def bound(problem, **options):
    """The loss as a function of its first tensor, and that tensor."""
    arrays = {name: torch.tensor(array) for name, array in problem.arrays.items()}
    arrays |= problem.with_target(torch.tensor(problem.target))
    function, options = ours.differentiable(problem.loss), problem.options | options
    return lambda x: function(x, **arrays, **options), torch.tensor(problem.x)


def upstream_for(loss):
    """It differs for each element, and is exact in every dtype."""
    return (torch.arange(loss.numel()) % 7 - 2.5).view(loss.shape).to(loss.dtype)


def loss_and_grad(function, x, *arguments, **options):
    x = x.detach().requires_grad_()
    loss = function(x, *arguments, **options)
    return loss.detach(), torch.autograd.grad(loss, x, upstream_for(loss))[0]


def assert_changes_in_place(function, *inputs):
    """Autograd refuses that for a view that comes out of an autograd function."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    want = torch.autograd.grad((function(*leaves) / 4).sum(), leaves)
    loss = function(*leaves)
    loss /= 4
    grads = torch.autograd.grad(loss.sum(), leaves, create_graph=True)
    torch.testing.assert_close([each.neg_() for each in grads], [-each for each in want])


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)
