"""Runs each block of docs/recipes.md, and checks what it leaves behind."""

import sys

import numpy as np
import pytest

from pylossops import reference
from tests.distributed.ranks.processes import mpiexec, run_together
from tests.support import code_blocks, peer, require

# In the order of the page, so that a recipe without a test is an error.
BLOCKS = code_blocks("docs/recipes.md")
NUMPY, LORA, DPO, SEGMENTATION, WORD_TIMES, BOOSTING, ON_MPI, ON_TORCH = BLOCKS


def names_after(block, *libraries):
    for library in libraries:
        peer(library)
    if "torch" in libraries:
        peer("torch").manual_seed(0)
    exec(block, names := {})
    return names


def test_training_with_numpy():
    assert names_after(NUMPY)["loss"] < 0.1


def test_lora(monkeypatch):
    """A tiny model of the same kind saves the download."""
    transformers = peer("transformers")
    config = transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=1)
    tiny = transformers.GPT2LMHeadModel(config).eval()
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda name: tiny)
    names = names_after(LORA, "torch", "peft")
    logits = tiny.lm_head(names["hidden"]).detach()
    want = reference.cross_entropy(logits, names["tokens"][:, 1:])
    assert names["loss"].item() == pytest.approx(want)
    trained = [n for n, p in tiny.named_parameters() if p.grad is not None and p.grad.any()]
    assert [name.split(".")[-3] for name in trained] == ["lora_A", "lora_B"]


def test_dpo():
    names, torch = names_after(DPO, "torch"), peer("torch")
    logits, tokens = names["logits"].detach().requires_grad_(), names["tokens"][..., 3:, None]
    gains = (logits.log_softmax(-1) - names["frozen_logits"].log_softmax(-1))[:, :, 3:]
    preferred, rejected = gains.gather(-1, tokens).sum((-1, -2))
    want = torch.log1p(torch.exp(0.1 * (rejected - preferred))).mean()
    want.backward()
    torch.testing.assert_close((names["loss"], names["logits"].grad), (want, logits.grad))


def test_segmentation():
    names = names_after(SEGMENTATION, "torch")
    assert (names["logits"].argmax(1) == names["labels"])[:, 2:].float().mean() > 0.97


def test_word_times():
    times = [(word, round(a, 2), round(b, 2)) for word, a, b in names_after(WORD_TIMES)["times"]]
    assert times == [("HI", 0.04, 0.14), ("THERE", 0.2, 0.36)]


def test_boosting():
    names = names_after(BOOSTING, "lightgbm", "xgboost")
    for library in ("lightgbm", "xgboost"):
        assert 0.85 < (names["y"] < names[f"by_{library}"]).mean() < 0.95


SAVE = "import numpy; numpy.savez(f'{folder}/{rank}', x=x, y=labels, w=weights, loss=loss, g=grad)"
# The model holds the group, whose threads can abort the process if they live until its exit.
FROM_TORCH = """
import gc
rank, weight = dist.get_rank(), model.module.weight
weights, grad = weight.detach().T, weight.grad.T
del model
gc.collect()
dist.destroy_process_group()
"""


@pytest.mark.parametrize("library", ["mpi4py", "torch"])
def test_a_mean_over_ranks_is_that_of_all_their_tokens(tmp_path, library):
    require(library)
    script = tmp_path / "train.py"
    code = f"{ON_MPI}rank = world.rank" if library == "mpi4py" else ON_TORCH + FROM_TORCH
    script.write_text(f"{code}\nfolder = {str(tmp_path)!r}\n{SAVE}")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launch = [*mpiexec(2), sys.executable] if library == "mpi4py" else torchrun
    assert run_together([[*launch, script]], log := tmp_path / "log") == [0], log.read_text()

    ranks = [np.load(tmp_path / f"{rank}.npz") for rank in range(2)]
    assert [(each["y"] >= 0).sum() for each in ranks] == [4, 24]
    x, labels = (np.concatenate([each[name] for each in ranks]) for name in "xy")
    loss, grad = reference.cross_entropy(x @ ranks[0]["w"], labels, return_grad=True)
    for each in ranks:
        assert each["loss"] == pytest.approx(loss)
        assert each["g"] == pytest.approx(x.T @ grad, abs=1e-6)
