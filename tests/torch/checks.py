"""What the tests of pylossops.torch share."""

from tests.support import peer

torch = peer("torch")


def upstream_for(loss):
    """It differs for each element, and is exact in every dtype."""
    return (torch.arange(loss.numel()) % 7 - 2.5).view(loss.shape).to(loss.dtype)


def loss_and_grad(function, x, *arguments, **options):
    x = x.detach().requires_grad_()
    loss = function(x, *arguments, **options)
    return loss.detach(), torch.autograd.grad(loss, x, upstream_for(loss))[0]


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **options)
