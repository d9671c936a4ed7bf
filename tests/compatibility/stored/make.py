"""Made the files beside it, with pylossops at commit f7be3f2 on the path and PyTorch 2.13.

They stand for what users have stored, so never make them again with a later pylossops.
"""

import inspect
import pickle
from pathlib import Path

HERE = Path(__file__).parent


def main():
    import torch

    import pylossops
    import pylossops.torch as bridge

    modules = [pylossops, bridge, *filter(inspect.ismodule, public(pylossops).values())]
    things = {
        f"{module.__name__}.{name}": thing
        for module in modules
        for name, thing in public(module).items()
        if callable(thing)
    }
    # A pickle each, so that those of the bridge are read only where there is PyTorch.
    pickles = {name: pickle.dumps(thing, protocol=0).decode() for name, thing in things.items()}
    (HERE / "functions.txt").write_text("".join(f"{k} {v!r}\n" for k, v in pickles.items()))

    weight = torch.tensor([1.0, 2.0, 3.0])
    softmax = bridge.CrossEntropyLoss(weight, ignore_index=1, reduction="sum", label_smoothing=0.25)
    binary = bridge.BCEWithLogitsLoss(weight, reduction="none", pos_weight=weight.flip(0))
    (HERE / "losses.pickle").write_bytes(pickle.dumps((softmax, binary), protocol=4))

    class Both(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.softmax, self.binary = softmax, binary

        def forward(self, x, labels, target):
            return self.softmax(x, labels), self.binary(x, target)

    example = torch.zeros(4, 3), torch.zeros(4, dtype=torch.int64), torch.zeros(4, 3)
    program = torch.export.export(Both(), example)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds paths
    torch.export.save(program, HERE / "program.pt2")


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


if __name__ == "__main__":
    main()
