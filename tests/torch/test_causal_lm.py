"""The loss of Hugging Face's language models, and the patch that makes them use it."""

import copy
import pickle
import tracemalloc
from functools import partial

import pytest

from tests.support import peer, run_python
from tests.torch.checks import compiled, loss_and_grad

torch = peer("torch")
ours = peer("pylossops.torch")
theirs, assert_close = torch.nn.functional, torch.testing.assert_close


def test_causal_lm_loss_copies_no_logits():
    x = torch.randn(4, 64, 1000).bfloat16().requires_grad_()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        ours.causal_lm_loss(x, torch.randint(1000, (4, 64)), 1000).backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    by_pytorch = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    assert x.nbytes <= peak + by_pytorch < 1.1 * x.nbytes


def test_causal_lm_loss_compiled_and_with_bad_arguments():
    x, labels = torch.randn(2, 5, 7), torch.randint(7, (2, 5))
    function = partial(compiled(ours.causal_lm_loss), vocab_size=7, num_items_in_batch=8, other=1)
    want = loss_and_grad(lambda x: theirs.cross_entropy(x[:, :-1].mT, labels[:, 1:]), x)
    assert_close(loss_and_grad(function, x, labels), want)
    for arguments in [(labels, 5), (labels[:, 1:], 7)]:
        with pytest.raises(ValueError, match=r"logits has shape \(2, 5, 7\)"):
            ours.causal_lm_loss(x, *arguments)
    with pytest.raises(ValueError, match=r"target is 1\.5"):
        ours.causal_lm_loss(x, torch.full((2, 5), 1.5), 7)
    with pytest.raises(TypeError, match="labels has type NoneType"):
        ours.causal_lm_loss(x, None, 7)


# The patch

TOKENS = torch.arange(27).view(3, 9) * 7 % 37
LABELS = TOKENS.masked_fill(TOKENS % 4 == 0, -100)
SIZES = {
    "vocab_size": 37, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1,
    "num_attention_heads": 2, "num_key_value_heads": 2,
}  # fmt: skip
BART = {
    "vocab_size": 37, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1,
    "encoder_ffn_dim": 16, "decoder_ffn_dim": 16,
}  # fmt: skip


@pytest.fixture
def transformers():
    return peer("transformers")


def tiny(name, **options):
    kind = getattr(peer("transformers"), name)
    return kind(kind.config_class(**options or SIZES)).eval()


@pytest.fixture
def llama():
    return tiny("LlamaForCausalLM")


def uses_our_loss(node):
    """It is one of the last few nodes, after any division or auxiliary loss."""
    nodes = [node]
    for _ in range(3):
        nodes += [each for node in nodes for each, _ in node.next_functions if each]
    return any("Pylossops" in each.name() for each in nodes)


def step(model, **extra):
    model.zero_grad()
    loss = model(input_ids=TOKENS, labels=LABELS, **extra).loss
    loss.backward()
    grads = [each.grad.clone() for each in model.parameters() if each.grad is not None]
    assert grads
    return uses_our_loss(loss.grad_fn), (loss.detach(), grads)


def assert_patches(model, **extra):
    before, want = step(model, **extra)
    assert ours.patch_causal_lm(model) is model
    after, got = step(model, **extra)
    assert (before, after) == (False, True)
    assert_close(got, want)


def assert_refuses(model, cause):
    before = [dict(vars(each)) for each in model.modules()]
    with pytest.raises(TypeError, match=rf"^patch_causal_lm\(\): {cause}"):
        ours.patch_causal_lm(model)
    assert [vars(each) for each in model.modules()] == before


@pytest.mark.parametrize("how", ["plain", "accumulating", "shifted", "bfloat16"])
def test_the_loss_and_gradients_are_unchanged(llama, how):
    extra = {
        "accumulating": {"num_items_in_batch": torch.tensor(50)},
        "shifted": {"shift_labels": LABELS.flip(1)},
    }
    assert_patches(llama.to(getattr(torch, how, torch.float32)), **extra.get(how, {}))


def test_a_name_that_transformers_does_not_know():
    assert_patches(tiny("GPT2LMHeadModel", vocab_size=37, n_embd=16, n_layer=1, n_head=2))


def test_a_vision_language_model():
    vision = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    assert_patches(tiny("LlavaForConditionalGeneration", text_config=SIZES, vision_config=vision))


@pytest.mark.parametrize("kind", ["Lora", "PromptTuning", "PrefixTuning", "mixed"])
def test_peft(llama, kind):
    peft, mixed = peer("peft"), kind == "mixed"
    options = {"num_virtual_tokens": 3} if "Tuning" in kind else {"init_lora_weights": False}
    config = getattr(peft, "LoraConfig" if mixed else f"{kind}Config")
    assert_patches(
        peft.get_peft_model(llama, config(task_type="CAUSAL_LM", **options), mixed=mixed)
    )


@pytest.fixture
def process_group():
    library = torch.distributed
    library.init_process_group("gloo", store=library.HashStore(), rank=0, world_size=1)
    yield
    library.destroy_process_group()


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize("how", ["data parallel", "DDP", "FSDP", "checkpoint", "hook", "nested"])
def test_wrappers(llama, how):
    def nested(model):
        peft = peer("peft")
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
        return torch.nn.DataParallel(torch.nn.parallel.DistributedDataParallel(model))

    def hook(model):  # it gives the instance a forward of its own
        hooks = peer("accelerate.hooks")
        return hooks.add_hook_to_module(model, hooks.ModelHook())

    checkpoints = peer("torch.distributed.algorithms._checkpoint.checkpoint_wrapper")
    fsdp = peer("torch.distributed.fsdp")
    wrap = {
        "data parallel": torch.nn.DataParallel,
        "DDP": torch.nn.parallel.DistributedDataParallel,
        "FSDP": partial(
            fsdp.FullyShardedDataParallel,
            sharding_strategy=fsdp.ShardingStrategy.NO_SHARD,
            device_id=torch.device("cpu"),
        ),
        "checkpoint": checkpoints.checkpoint_wrapper,
        "hook": hook,
        "nested": nested,
    }
    assert_patches(wrap[how](llama))


def test_a_model_that_was_compiled_and_has_run(llama):
    assert_patches(compiled(llama, "eager"), use_cache=False)


def test_a_patched_model_is_copied_saved_and_patched_again(llama, tmp_path):
    _, want = step(llama)
    ours.patch_causal_lm(llama).save_pretrained(tmp_path)
    for model, is_patched in [
        (copy.deepcopy(llama), True),
        (pickle.loads(pickle.dumps(llama)), True),
        (ours.patch_causal_lm(llama), True),
        (type(llama).from_pretrained(tmp_path), False),
    ]:
        assert_close(step(model), (is_patched, want))


def test_subclasses(transformers, llama):
    class Logging(transformers.LlamaForCausalLM):
        def forward(self, **inputs):
            return super().forward(**inputs)

    class Smoothing(transformers.LlamaForCausalLM):
        def forward(self, labels, **inputs):
            logits = super().forward(**inputs).logits
            return theirs.cross_entropy(logits.mT, labels, label_smoothing=0.1)

    class Tagger(transformers.LlamaPreTrainedModel):  # the causal loss is its default
        def forward(self, logits, labels):
            return self.loss_function(logits, labels, 37)

    assert_patches(Logging(llama.config))
    assert_refuses(Smoothing(llama.config), "Smoothing does not call self.loss_function")
    assert_refuses(Tagger(llama.config), "Tagger does not generate text")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("BartForCausalLM", BART, "does not call self.loss_function"),
        ("BartForConditionalGeneration", BART, "is an encoder-decoder"),
        (
            "T5GemmaForConditionalGeneration",
            {"encoder": SIZES, "decoder": SIZES, "vocab_size": 37},
            "is an encoder-decoder",
        ),
        ("BertForMaskedLM", {}, "has the loss_function ForMaskedLMLoss"),
        ("LlamaForSequenceClassification", {}, "has the loss_function ForSequenceClassification"),
        ("LlamaModel", {}, "does not generate text"),
    ],
)
def test_other_models_are_refused(name, options, cause):
    model = tiny(name, **options)
    assert_refuses(model, f"{name} {cause}")
    assert_refuses(torch.nn.DataParallel(model), f"{name} {cause}")


def test_a_users_own_loss_or_wrapper_is_refused(llama):
    assert_refuses(torch.nn.ModuleDict({"model": llama}), "ModuleDict is not a transformers model")
    llama.loss_function = partial(ours.causal_lm_loss, ignore_index=0)
    assert_refuses(llama, "LlamaForCausalLM has the loss_function partial")


def test_without_transformers():
    done = run_python(
        """
        import sys
        sys.modules["transformers"] = None
        import pylossops.torch
        pylossops.torch.patch_causal_lm("gpt2")
        """,
        check=False,
    )
    assert "TypeError: patch_causal_lm(): str is not a transformers model" in done.stderr


def test_labels_that_require_grad_are_refused():
    with pytest.raises(NotImplementedError, match="target requires grad"):
        ours.causal_lm_loss(torch.zeros(1, 3, 2), torch.zeros(1, 3, requires_grad=True), 2)
