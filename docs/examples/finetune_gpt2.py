"""Fine-tunes distilgpt2 for a few steps on the CPU, with PyTorch's loss and then with pylossops'.

It needs PyTorch and transformers, which downloads the model (350 MB) on the first run.
"""

import copy
import statistics
import sys
import time
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pylossops.torch

MODEL = "distilbert/distilgpt2"
STEPS, BATCH, LENGTH, RATE = 6, 4, 64, 1e-4
TOLERANCE = 1e-3  # between the two curves, in nats

TEXT = """\
The ferry to Skarrow leaves when the tide allows, and the timetable on the quay is kept only to \
give visitors something to read. Its skipper, Odile Marsh, has crossed the same two miles of water \
for thirty years. She carries the post, the doctor, and on Thursdays a crate of hens that nobody \
has ever admitted to ordering. In fog she steers by the bell of the island school, which the \
children ring in turns and for longer than she needs. Once the engine stopped halfway over, and \
the passengers rowed with the lids of the lifejacket lockers. They arrived four minutes early. \
Since then the islanders have spoken of the engine as a courtesy rather than a necessity, and the \
lids have been varnished every spring."""


class Step(NamedTuple):
    loss: float
    loss_seconds: float  # its forward and backward
    seconds: float


def fine_tune(model: Any, windows: torch.Tensor, cross_entropy: Any) -> list[Step]:
    torch.manual_seed(0)  # the same batches and dropout for both losses
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    steps = []
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model(batch[:, :-1]).logits.flatten(0, 1)

        # The graph is cut at the logits only so that the loss can be timed on its own.
        cut = logits.detach().requires_grad_()
        loss_start = time.perf_counter()
        loss = cross_entropy(cut, batch[:, 1:].flatten())
        loss.backward()
        loss_seconds = time.perf_counter() - loss_start

        logits.backward(cut.grad)
        optimizer.step()
        steps.append(Step(loss.item(), loss_seconds, time.perf_counter() - start))
    return steps


def main() -> str | None:
    torch.set_num_threads(pylossops.get_num_threads())
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").input_ids[0]
    windows = tokens.unfold(0, LENGTH + 1, 1)
    model = AutoModelForCausalLM.from_pretrained(MODEL, use_kernels=False).train()  # plain PyTorch
    theirs = fine_tune(copy.deepcopy(model), windows, torch.nn.functional.cross_entropy)
    ours = fine_tune(copy.deepcopy(model), windows, pylossops.torch.cross_entropy)

    print(f"{BATCH * LENGTH} x {model.config.vocab_size} logits, {torch.get_num_threads()} threads")
    print("step    PyTorch  pylossops")
    for number, (a, b) in enumerate(zip(theirs, ours, strict=True), 1):
        print(f"{number:4} {a.loss:10.6f} {b.loss:10.6f}")
    for name, steps in (("PyTorch", theirs), ("pylossops", ours)):
        warm = steps[1:]  # the first step also allocates the optimizer's state
        loss = 1e3 * statistics.median(step.loss_seconds for step in warm)
        whole = 1e3 * statistics.median(step.seconds for step in warm)
        print(f"{name:9}: loss {loss:.1f} ms, whole step {whole:.0f} ms (medians)")

    gaps = [abs(a.loss - b.loss) for a, b in zip(theirs, ours, strict=True)]
    print(f"largest difference between the curves: {max(gaps):.1e}")
    return None if all(gap <= TOLERANCE for gap in gaps) else "the curves do not match"


if __name__ == "__main__":
    sys.exit(main())
