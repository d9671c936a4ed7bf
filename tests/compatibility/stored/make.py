"""Makes a folder of what users may have stored: `python make.py COMMIT`, with PyTorch 2.13.

pylossops at that commit must be on the path. Never make a folder again with a later one.
"""

import inspect
import pickle
import sys
from pathlib import Path


def save(torch, module, example, path):
    program = torch.export.export(module, example)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds paths
    torch.export.save(program, path)


def later_losses(torch, pylossops, bridge):
    """Those that came after f7be3f2, as a module of logits, a matrix, labels and a target."""

    class Later(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.ctc = bridge.CTCLoss(blank=2, reduction="sum")
            self.huber = bridge.differentiable(pylossops.huber_loss)
            self.kl = bridge.differentiable(pylossops.kl_div_with_logits)

        def forward(self, x, matrix, labels, target):
            return (
                bridge.linear_cross_entropy(x, matrix, labels, linear_bias=matrix[0])
                + self.huber(x, target, delta=0.5, reduction="none").sum()
                + self.kl(x, target, temperature=2.0)
                + self.ctc(x.log_softmax(-1), labels[:1], [4], [1])
            )

    return Later()


def main(folder):
    import torch

    import pylossops
    import pylossops.torch as bridge

    folder.mkdir()
    modules = [pylossops, bridge, *filter(inspect.ismodule, public(pylossops).values())]
    things = {
        f"{module.__name__}.{name}": thing
        for module in modules
        for name, thing in public(module).items()
        if callable(thing)
    }
    # A pickle each, so that those of the bridge are read only where there is PyTorch.
    pickles = {name: pickle.dumps(thing, protocol=0).decode() for name, thing in things.items()}
    (folder / "functions.txt").write_text("".join(f"{k} {v!r}\n" for k, v in pickles.items()))

    weight = torch.tensor([1.0, 2.0, 3.0])
    softmax = bridge.CrossEntropyLoss(weight, ignore_index=1, reduction="sum", label_smoothing=0.25)
    binary = bridge.BCEWithLogitsLoss(weight, reduction="none", pos_weight=weight.flip(0))
    (folder / "losses.pickle").write_bytes(pickle.dumps((softmax, binary), protocol=4))

    class Both(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.softmax, self.binary = softmax, binary

        def forward(self, x, labels, target):
            return self.softmax(x, labels), self.binary(x, target)

    example = torch.zeros(4, 3), torch.zeros(4, dtype=torch.int64), torch.zeros(4, 3)
    save(torch, Both(), example, folder / "program.pt2")
    if not hasattr(bridge, "differentiable"):
        return
    later = later_losses(torch, pylossops, bridge)
    parts = later.ctc, later.huber, later.kl
    (folder / "later_losses.pickle").write_bytes(pickle.dumps(parts, protocol=4))
    example = example[0], torch.zeros(3, 3), *example[1:]
    save(torch, later, example, folder / "later_losses.pt2")

    def gradients(x, matrix, *others):
        leaves = x.detach().requires_grad_(), matrix.detach().requires_grad_()
        return torch.autograd.grad(later(*leaves, *others), leaves)

    recorded = torch.fx.experimental.proxy_tensor.make_fx(gradients)(*example)
    save(torch, recorded, example, folder / "later_gradients.pt2")


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1])
