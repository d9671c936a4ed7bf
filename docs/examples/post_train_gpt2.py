"""Two steps of post-training on distilgpt2, with plain PyTorch's losses and with pylossops'.

The first is GRPO with an entropy bonus, and the second distils gpt2 by the Jensen-Shannon
divergence. The head is frozen in both, as it is under LoRA. PyTorch's formula in float64 is the
judge, as this model magnifies the errors of float32's. It needs PyTorch and transformers, which
downloads the models (900 MB) on the first run.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import pylossops
from pylossops.torch import differentiable

STUDENT, TEACHER = "distilbert/distilgpt2", "openai-community/gpt2"
PROMPT = "The ferry to the island leaves when the tide allows, and"
GROUP, NEW_TOKENS, TEMPERATURE = 8, 32, 0.8
CLIP, ENTROPY_BONUS, BETA = 0.2, 0.01, 0.25
TOLERANCE = 1e-3  # of a loss, and of the gradients' largest entry

token_log_probs = differentiable(pylossops.token_log_probs)
linear_token_log_probs = differentiable(pylossops.linear_token_log_probs)
js_div_with_logits = differentiable(pylossops.js_div_with_logits)
Loss = Callable[[Tensor], Tensor]  # of the last hidden states


def in_both_precisions(plain: Callable[..., Tensor]) -> dict[str, Loss]:
    dtypes = {"PyTorch in float64": torch.float64, "PyTorch": torch.float32}
    return {name: partial(plain, dtype=dtype) for name, dtype in dtypes.items()}


def grpo_losses(head: Tensor, labels: Tensor, old_hidden: Tensor) -> dict[str, Loss]:
    """Rewards a completion for each different token that it has."""
    rewards = torch.tensor([float(len(set(row))) for row in labels.tolist()])
    advantages = ((rewards - rewards.mean()) / (rewards.std() + 1e-4))[:, None]
    old_log_prob = linear_token_log_probs(old_hidden, head, labels, temperature=TEMPERATURE)[0]

    def objective(log_prob: Tensor, entropy: Tensor) -> Tensor:
        ratio = (log_prob - old_log_prob).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
        return -(gain + ENTROPY_BONUS * entropy).mean()

    def plain(hidden: Tensor, dtype: torch.dtype) -> Tensor:
        log_p = (hidden @ head.T / TEMPERATURE).log_softmax(-1, dtype=dtype)
        return objective(
            log_p.gather(-1, labels[..., None])[..., 0], -(log_p.exp() * log_p).sum(-1)
        )

    def from_logits(hidden: Tensor) -> Tensor:
        return objective(*token_log_probs(hidden @ head.T, labels, temperature=TEMPERATURE))

    def in_chunks(hidden: Tensor) -> Tensor:
        """This never holds all the logits, so its backward pass computes them again."""
        return objective(*linear_token_log_probs(hidden, head, labels, temperature=TEMPERATURE))

    return in_both_precisions(plain) | {
        "token_log_probs": from_logits,
        "linear_token_log_probs": in_chunks,
    }


def distillation_losses(head: Tensor, teacher_logits: Tensor) -> dict[str, Loss]:
    def plain(hidden: Tensor, dtype: torch.dtype) -> Tensor:
        log_p, log_q = (x.log_softmax(-1, dtype=dtype) for x in (hidden @ head.T, teacher_logits))
        log_m = torch.logaddexp(log_p + math.log(1 - BETA), log_q + math.log(BETA))
        of_p, of_q = ((each.exp() * (each - log_m)).sum(-1).mean() for each in (log_p, log_q))
        return (1 - BETA) * of_p + BETA * of_q

    def ours(hidden: Tensor) -> Tensor:
        return js_div_with_logits(hidden @ head.T, teacher_logits, beta=BETA)

    return in_both_precisions(plain) | {"js_div_with_logits": ours}


def hidden_states(model: Any, tokens: Tensor) -> Tensor:
    """Those that predict the new tokens."""
    return model.transformer(tokens[:, :-1]).last_hidden_state[:, -NEW_TOKENS:]


def run_step(model: Any, tokens: Tensor, loss_of: Loss) -> tuple[float, float, float]:
    """Leaves the gradients in the model. Gives the loss, its seconds, and the whole step's."""
    model.zero_grad()
    start = time.perf_counter()
    hidden = hidden_states(model, tokens)
    cut = hidden.detach().requires_grad_()  # only so that the loss can be timed on its own
    loss_start = time.perf_counter()
    loss = loss_of(cut)
    loss.backward()
    loss_seconds = time.perf_counter() - loss_start
    hidden.backward(cut.grad)
    return loss.item(), loss_seconds, time.perf_counter() - start


def compare(title: str, model: Any, tokens: Tensor, losses: dict[str, Loss]) -> bool:
    """Whether our losses and gradients match the first."""
    print(f"\n{title:24}{'loss':>11}  head and loss  whole step  gradients differ by")
    first, matches = None, True
    for name, loss_of in losses.items():
        runs = [run_step(model, tokens, loss_of) for _ in range(3)]
        loss, own, whole = map(statistics.median, zip(*runs, strict=True))
        grads = torch.cat(
            [each.grad.flatten() for each in model.parameters() if each.requires_grad]
        )
        first = first or (loss, grads)
        gap = float((grads - first[1]).abs().max() / first[1].abs().max())
        if name != "PyTorch":
            matches &= gap <= TOLERANCE and math.isclose(loss, first[0], rel_tol=TOLERANCE)
        print(f"{name:24}{loss:11.6f}{1e3 * own:12.0f} ms{1e3 * whole:9.0f} ms{gap:21.1e}")
    return matches


def main() -> str | None:
    torch.set_num_threads(pylossops.get_num_threads())
    torch.manual_seed(0)
    student, teacher = (
        AutoModelForCausalLM.from_pretrained(name, use_kernels=False).eval()
        for name in (STUDENT, TEACHER)
    )
    head = student.lm_head.weight.requires_grad_(False)
    optimizer = torch.optim.AdamW(student.parameters(), 1e-5)
    tokens = student.generate(
        **AutoTokenizer.from_pretrained(STUDENT)(PROMPT, return_tensors="pt"), do_sample=True,
        temperature=TEMPERATURE, top_k=0, num_return_sequences=GROUP, min_new_tokens=NEW_TOKENS,
        max_new_tokens=NEW_TOKENS, pad_token_id=student.config.eos_token_id,
    )  # fmt: skip
    with torch.no_grad():
        old_hidden = hidden_states(student, tokens)
        teacher_logits = teacher.lm_head(hidden_states(teacher, tokens))
    grpo = grpo_losses(head, tokens[:, -NEW_TOKENS:], old_hidden)
    run_step(student, tokens, grpo["token_log_probs"])
    optimizer.step()  # until the policy has moved, every ratio is 1 and nothing is clipped

    print(f"{GROUP * NEW_TOKENS} x {len(head)} logits, {torch.get_num_threads()} threads")
    for title, losses in [
        ("GRPO", grpo),
        ("Distillation", distillation_losses(head, teacher_logits)),
    ]:
        if not compare(title, student, tokens, losses):
            return "the losses or gradients do not match"
        optimizer.step()
    return None


if __name__ == "__main__":
    sys.exit(main())
