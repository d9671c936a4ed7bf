"""Distils gpt2 into distilgpt2 for a few steps on the CPU, with PyTorch's losses and pylossops'.

The student learns from the teacher's logits and from the text. Each loss of ours gives gradients
for its operands, from which autograd carries on through the model. It needs Linux, PyTorch and
transformers, which downloads the models (900 MB) on the first run.
"""

import copy
import ctypes
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from finetune_gpt2 import TEXT
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

import pylossops

TEACHER, STUDENT = "openai-community/gpt2", "distilbert/distilgpt2"
STEPS, BATCH, LENGTH, RATE, TEMPERATURE = 5, 4, 128, 1e-4, 2.0
TOLERANCE = 1e-3  # between the two libraries' curves, in nats


def pytorch_distillation(logits: Any, teacher_logits: Any) -> Any:
    logits.requires_grad_()
    log_p, log_q = ((each / TEMPERATURE).log_softmax(-1) for each in (logits, teacher_logits))
    loss = TEMPERATURE**2 * functional.kl_div(log_p, log_q, reduction="batchmean", log_target=True)
    return loss.item(), torch.autograd.grad(loss, logits)


def our_distillation(logits: Any, teacher_logits: Any) -> Any:
    loss, grad = pylossops.kl_div_with_logits(
        logits, teacher_logits, temperature=TEMPERATURE, return_grad=True, out=(None, logits)
    )
    return loss.item(), (grad,)


def pytorch_text_loss(hidden: Any, head: Any, labels: Any) -> Any:
    loss = functional.cross_entropy(hidden.requires_grad_() @ head.requires_grad_().T, labels)
    return loss.item(), torch.autograd.grad(loss, (hidden, head))


def our_text_loss(hidden: Any, head: Any, labels: Any) -> Any:
    loss, grads = pylossops.linear_cross_entropy(hidden, head, labels, return_grad=True)
    return loss.item(), grads[:2]


class Measured(NamedTuple):
    loss: float
    seconds: float  # for the loss and its gradients
    peak_bytes: int  # beyond the operands


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(function: Any, *operands: Any) -> tuple[Measured, Any]:
    # Memory that is kept for reuse would hide the peak. So the times include faulting it in.
    pylossops.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before, start = peak_resident_bytes(), time.perf_counter()
    loss, grads = function(*(each.detach() for each in operands))
    return Measured(loss, time.perf_counter() - start, peak_resident_bytes() - before), grads


def distil(
    student: Any, teacher: Any, windows: torch.Tensor, distillation: Any, text_loss: Any
) -> tuple[list[Measured], list[Measured]]:
    torch.manual_seed(0)  # the same batches and dropout for both libraries
    optimizer = torch.optim.AdamW(student.parameters(), RATE, fused=True)
    from_teacher, from_text = [], []
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        inputs, labels = batch[:, :-1], batch[:, 1:].flatten()
        optimizer.zero_grad()
        hidden = student.transformer(inputs).last_hidden_state.flatten(0, 1)
        head = student.lm_head.weight

        measured, text_grads = measure(text_loss, hidden, head, labels)
        from_text.append(measured)

        with torch.no_grad():
            teacher_logits = teacher(inputs).logits.flatten(0, 1)
        logits = hidden @ head.T
        measured, logit_grads = measure(distillation, logits, teacher_logits)
        from_teacher.append(measured)

        torch.autograd.backward((hidden, head, logits), (*text_grads, *logit_grads))
        optimizer.step()
    return from_teacher, from_text


def report(title: str, theirs: list[Measured], ours: list[Measured]) -> bool:
    print(f"\n{title}\nstep    PyTorch  pylossops")
    for number, (a, b) in enumerate(zip(theirs, ours, strict=True), 1):
        print(f"{number:4} {a.loss:10.6f} {b.loss:10.6f}")
    for name, steps in (("PyTorch", theirs), ("pylossops", ours)):
        milliseconds = 1e3 * statistics.median(step.seconds for step in steps)
        megabytes = statistics.median(step.peak_bytes for step in steps) / 1e6
        print(f"{name:9}: {milliseconds:.0f} ms, peak {megabytes:.0f} MB beyond operands (medians)")
    gaps = [abs(a.loss - b.loss) for a, b in zip(theirs, ours, strict=True)]
    print(f"largest difference between the curves: {max(gaps):.1e}")
    return all(gap <= TOLERANCE for gap in gaps)


def main() -> str | None:
    torch.set_num_threads(pylossops.get_num_threads())
    tokens = AutoTokenizer.from_pretrained(STUDENT)(TEXT, return_tensors="pt").input_ids[0]
    windows = tokens.unfold(0, LENGTH + 1, 1)
    teacher = AutoModelForCausalLM.from_pretrained(TEACHER, use_kernels=False).eval()
    student = AutoModelForCausalLM.from_pretrained(STUDENT, use_kernels=False).train()
    theirs, ours = (
        distil(copy.deepcopy(student), teacher, windows, *losses)
        for losses in ((pytorch_distillation, pytorch_text_loss), (our_distillation, our_text_loss))
    )

    print(
        f"{BATCH * LENGTH} x {student.config.vocab_size} logits, {torch.get_num_threads()} threads"
    )
    titles = "Distillation, from the logits", "The student's own loss, with its output layer"
    matches = list(map(report, titles, theirs, ours))
    return None if all(matches) else "the curves do not match"


if __name__ == "__main__":
    sys.exit(main())
