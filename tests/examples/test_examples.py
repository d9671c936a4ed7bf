import doctest
import re
import runpy

import numpy as np
import pytest

import pylossops
from tests.support import ROOT, code_blocks, peer, require, run_python


def printed(example, label):
    run = f"import runpy; runpy.run_path('docs/examples/{example}.py', run_name='__main__')"
    return float(re.search(rf"{label}: ([\d.]+)", run_python(run).stdout)[1])


def held_out_accuracy(example):
    require("sklearn")
    return printed(example, "held-out accuracy")


def test_logistic_regression():
    assert held_out_accuracy("logistic_regression") >= 94


def test_digits_network():
    assert held_out_accuracy("digits_network") >= 95


@pytest.mark.parametrize(
    ("example", "loss", "target_type"),
    [
        ("logistic_regression", "binary_cross_entropy_with_logits", np.float32),
        ("digits_network", "cross_entropy", np.int64),
    ],
)
def test_the_demo_passes_arrays_that_need_no_conversion(monkeypatch, example, loss, target_type):
    require("sklearn")
    function, seen = getattr(pylossops, loss), set()

    def watched(*arrays, **options):
        assert options["return_grad"]
        seen.add(tuple((a.dtype.type, a.flags.c_contiguous and a.flags.aligned) for a in arrays))
        return function(*arrays, **options)

    monkeypatch.setattr(pylossops, loss, watched)
    runpy.run_path(str(ROOT / f"docs/examples/{example}.py"), run_name="__main__")
    assert seen == {((np.float32, True), (target_type, True))}


def test_gradient_penalty():
    assert 1.8 <= printed("gradient_penalty", "estimated distance") <= 2.2  # the true one is 2


def test_restore_picture(tmp_path):
    require("sklearn", "PIL")
    script = "runpy.run_path('docs/examples/restore_picture.py')"
    run = f"import runpy, pathlib; {script}['main'](pathlib.Path({str(tmp_path)!r}))"
    _, blurred, restored = map(float, re.findall(r": ([\d.]+),", run_python(run).stdout))
    assert restored > blurred + 0.1
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_bio_tagger():
    assert printed("bio_tagger", "accuracy of the CRF") >= 90


def test_digits_convnet():
    assert held_out_accuracy("digits_convnet") >= 96


@pytest.mark.parametrize("page", ["README.md", "docs/c_ops.md"])
def test_first_example(page):
    run_python(code_blocks(page)[0])


@pytest.mark.parametrize(
    ("page", "libraries"), [("pytorch.md", "torch transformers"), ("jax.md", "jax")]
)
def test_the_pages_of_the_bridges(page, libraries):
    for library in libraries.split():
        peer(library)
    for block in code_blocks(f"docs/{page}"):
        exec(block, {})


@pytest.mark.parametrize(
    "page", ["api", "losses", "sequences", "loss-ops", "activations", "pooling"]
)
def test_interactive_examples(page):
    blocks = code_blocks(f"docs/{page}.md", "pycon")
    names = {"np": np, "pylossops": pylossops}
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), names, page, None, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted > 0
    assert outcome.failed == 0


def test_checking_page():
    peer("torch"), peer("optax")
    blocks = code_blocks("docs/checking.md")
    page = {}
    exec("\n".join(blocks), page)
    tests = [function for name, function in page.items() if name.startswith("test_")]
    assert tests
    for test in tests:
        if hasattr(test, "pytestmark"):
            for case in test.pytestmark[0].args[1][::8]:  # tests/testing/ runs them all
                test(case)
        else:
            test()
