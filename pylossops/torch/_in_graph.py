"""The entry that `torch.compile` records whole. Declaring it loads the compiler, which takes
seconds, so this module is imported only while that runs."""

from typing import Any

import torch

from ._autograd import run_loss


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def run_loss_in_graph(*arguments: Any) -> torch.Tensor:
    return run_loss(*arguments)


run_loss_outside_graph = torch.compiler.disable(run_loss)
