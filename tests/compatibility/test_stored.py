"""What users have stored with an earlier pylossops goes on loading. See stored/make.py."""

import ast
import doctest
import inspect
import pickle
import pkgutil
import pydoc
import re
import shutil
from pathlib import Path

import pytest

import pylossops
from tests.support import peer, run_python

STORED = Path(__file__).parent / "stored"
each_commit = pytest.mark.parametrize("commit", ["f7be3f2", "11eb5ed"])
PACKAGE = Path(pylossops.__file__).parent
MODULES = [pylossops, *filter(inspect.ismodule, map(vars(pylossops).get, pylossops.__all__))]


def stored_pickles(commit, of_the_bridge):
    text = (STORED / commit / "functions.txt").read_text()
    lines = (line.split(" ", 1) for line in text.splitlines())
    return {
        name: ast.literal_eval(text).encode()
        for name, text in lines
        if name.startswith("pylossops.torch.") == of_the_bridge
    }


@pytest.mark.parametrize("of_the_bridge", [False, True])
@each_commit
def test_stored_functions(commit, of_the_bridge):
    if of_the_bridge:
        peer("torch")
    pickles = stored_pickles(commit, of_the_bridge)
    assert pickles
    for name, data in pickles.items():
        assert pickle.loads(data) is pkgutil.resolve_name(name)


@pytest.mark.parametrize("first", ["softmax", "gelu", "reference.gelu"])
def test_stored_functions_once_their_modules_have_moved(tmp_path, first):
    """In a copy of the package, and with a pickle as what first imports it."""
    pickles = stored_pickles("f7be3f2", False)
    former = {name for data in pickles.values() for name in re.findall(r"\.(_\w+)", data.decode())}
    assert {"_softmax_loss", "_activations", "_device_array"} < former
    copy = tmp_path / "pylossops"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    pattern = re.compile(rf"(?<![\w\"])(?<!\"reference\.)({'|'.join(former)})\b")
    for path in sorted(copy.rglob("*"), reverse=True):  # a folder after its files
        if path.suffix == ".py":
            path.write_text(pattern.sub(r"\1_moved", path.read_text()))
        if path.stem in former:
            path.rename(path.with_stem(f"{path.stem}_moved"))
    done = run_python(
        f"""
        import pickle, pkgutil, sys
        sys.path.insert(0, {str(tmp_path)!r})
        pickles = {pickles!r}
        print(pickle.loads(pickles["pylossops.{first}"])([0.0]), sys.modules["pylossops"].__file__)
        for name, data in pickles.items():
            assert pickle.loads(data) is pkgutil.resolve_name(name), name
        """
    )
    assert done.stdout.strip().endswith(str(copy / "__init__.py"))


@pytest.mark.parametrize("name", [*(module.__name__ for module in MODULES), "pylossops.torch"])
def test_functions_report_their_public_module(name):
    if name == "pylossops.torch":
        peer("torch")
    module = pkgutil.resolve_name(name)
    manual = pydoc.render_doc(module, renderer=pydoc.plaintext)
    doctests = {test.docstring for test in doctest.DocTestFinder().find(module) if test.examples}
    for thing in filter(callable, map(vars(module).get, module.__all__)):
        assert thing.__module__ == name
        assert pickle.dumps(thing, protocol=0).startswith(f"c{name}\n{thing.__name__}\n".encode())
        assert f"{thing.__name__}(" in manual
        assert ">>>" not in thing.__doc__ or thing.__doc__ in doctests
        if inspect.isfunction(thing):
            assert f"def {inspect.unwrap(thing).__code__.co_name}(" in inspect.getsource(thing)


# PyTorch


def assert_like_pytorch(torch, both_losses):
    """Against the losses of stored/make.py, with their gradient."""
    weight = torch.tensor([1.0, 2.0, 3.0])
    softmax = torch.nn.CrossEntropyLoss(weight, None, 1, None, "sum", 0.25)
    binary = torch.nn.BCEWithLogitsLoss(weight, reduction="none", pos_weight=weight.flip(0))
    x = torch.linspace(-3, 4, 12).view(4, 3).requires_grad_()
    labels, target = torch.tensor([0, 1, 2, 2]), torch.linspace(1, 0, 12).view(4, 3)
    got, want = (
        (*losses, *torch.autograd.grad(losses[0] + losses[1].sum(), x))
        for losses in (both_losses(x, labels, target), (softmax(x, labels), binary(x, target)))
    )
    torch.testing.assert_close(got, want)


@each_commit
def test_stored_loss_modules(commit):
    torch, ours = peer("torch"), peer("pylossops.torch")
    softmax, binary = pickle.loads((STORED / commit / "losses.pickle").read_bytes())
    assert (type(softmax), type(binary)) == (ours.CrossEntropyLoss, ours.BCEWithLogitsLoss)
    assert_like_pytorch(torch, lambda x, labels, target: (softmax(x, labels), binary(x, target)))


def stored_program(path, **calls):
    """It has that many calls of each of our operators."""
    torch = peer("torch")
    peer("pylossops.torch")
    if torch.__version__ < "2.13":
        pytest.skip("PyTorch does not promise to load what a later version saved")
    program = torch.export.load(STORED / path)
    targets = [node.target for node in program.graph.nodes]
    assert {
        name: targets.count(getattr(torch.ops.pylossops, name).default) for name in calls
    } == calls
    return program.module()


@pytest.mark.parametrize(
    ("commit", "operator"), [("f7be3f2", "loss"), ("11eb5ed", "training_loss")]
)
def test_a_stored_exported_program(commit, operator):
    assert_like_pytorch(peer("torch"), stored_program(f"{commit}/program.pt2", **{operator: 2}))


def test_stored_programs_of_the_later_losses_and_their_gradients():
    loss = stored_program("11eb5ed/later_losses.pt2", training_loss=4)
    gradients = stored_program(
        "11eb5ed/later_gradients.pt2", training_loss_backward=3, linear_loss_backward=1
    )
    torch, functional = peer("torch"), peer("torch.nn.functional")
    x, matrix = (torch.linspace(-3, 4, 3 * n).sin().view(n, 3).requires_grad_() for n in (4, 3))
    labels, target = torch.tensor([0, 1, 2, 2]), torch.linspace(1, 0, 12).view(4, 3)
    log_p, log_q = (x / 2).log_softmax(-1), (target / 2).log_softmax(-1)
    want = (
        functional.cross_entropy(functional.linear(x, matrix, matrix[0]), labels)
        + functional.huber_loss(x, target, delta=0.5, reduction="sum")
        + 4 * functional.kl_div(log_p, log_q, reduction="batchmean", log_target=True)
        + functional.ctc_loss(x.log_softmax(-1), labels[:1], [4], [1], blank=2, reduction="sum")
    )
    got, grads = loss(x, matrix, labels, target), torch.autograd.grad(want, (x, matrix))
    torch.testing.assert_close((got, torch.autograd.grad(got, (x, matrix))), (want, grads))
    torch.testing.assert_close(tuple(gradients(x.detach(), matrix.detach(), labels, target)), grads)


def test_stored_adapters():
    ours = peer("pylossops.torch")
    ctc, *adapters = pickle.loads((STORED / "11eb5ed/later_losses.pickle").read_bytes())
    assert (type(ctc), ctc.blank, ctc.reduction) == (ours.CTCLoss, 2, "sum")
    losses = pylossops.huber_loss, pylossops.kl_div_with_logits
    assert adapters == list(map(ours.differentiable, losses))


@pytest.mark.parametrize(
    ("name", "upstream"), [("loss", ""), ("loss_backward", "Tensor upstream, ")]
)
def test_the_operators_take_the_calls_of_stored_programs(name, upstream):
    torch = peer("torch")
    peer("pylossops.torch")
    stored = torch._C.parse_schema(
        f"pylossops::{name}({upstream}Tensor input, Tensor target, Tensor? weight, Tensor?"
        " pos_weight, bool binary, int? ignore_index, float label_smoothing, str reduction,"
        " ScalarType dtype) -> Tensor"
    )
    assert getattr(torch.ops.pylossops, name).default._schema.is_backward_compatible_with(stored)
