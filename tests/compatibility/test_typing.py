"""What a user's mypy and pyright see.

Every array function is called in each of its forms. The checkers must then infer, for the same
call, the type of what came back.
"""

import functools
import inspect
import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pytest

import pylossops
from tests.distributed.ranks.teams import ThreadCommunicator
from tests.support import ROOT, require

SETTINGS = {
    "empty_cache", "get_num_threads", "info", "set_num_threads", "register_ring", "unregister_ring"
}  # fmt: skip
FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (pylossops, pylossops.c_ops, pylossops.distributed)
    for name in module.__all__
    if name not in SETTINGS and callable(getattr(module, name))
}

# The required arguments that are not a 2 x 2 array of floats, by a pattern for `function:name`.
ARGUMENTS = {
    r"multi_label.*:label|:argmax$": np.zeros((2, 2), int),
    r"(softmax.*|nll_loss.*|\.cross_entropy|linear_.*|token.*):(labels?|target)$": [0, 1],
    r"ssim_loss:(prediction|target)": np.ones((176, 176)),
    r":data_range": 1.0,
    r"(ctc_loss|forced_align|rnnt_loss):targets": [1],
    r"rnnt_loss:logits|warpctc:logits$|:potentials": np.ones((2, 2, 2)),
    r"warprnnt:input$": np.ones((2, 2, 2, 2)),
    r"warp.*:label$": [[1], [1]],
    r"(warp|viterbi).*:.*lengths?$|:tags": [1, 1],
    r"warp.*:blank": 0,
    r":(norm_by_times|include_bos_eos_tag)": False,
    r"nll_loss.*:weight|:(weights|prior_dist)$": None,
    r":total_weight|(softmax_cross_entropy_loss|nll_loss|kldiv_loss)_grad:out_grad": 1.0,
    r"softmax.*:loss_grad|:log_prob_grad": 1.0,
    r":group": ThreadCommunicator(1),
    r":reduction": "mean",
    r":ignore_index": -100,
    r":(kernel_size|axis|nranks)": 1,
    r":(ring_id|rank)": 0,
    r":(soft_label|normalize|approximate|log_target)": False,
    r":(use_softmax|numeric_stable_mode|sum_multi_label_loss)": True,
}
# These declare a result that is None for some arguments.
OPTIONAL_LAST = ("swiglu_grad", "linear_cross_entropy", "linear_token_log_probs_grad")

HEAD = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import pylossops

class Tensor: ...

Array = NDArray[Any]
Scalar = np.floating[Any]
x = np.zeros((2, 3), np.float32)
tensor = Tensor()

def calls(annotated: NDArray[np.float64], loose: Array, unknown: Any, wanted: bool) -> None:
"""

# Both checkers report an ignore that is not needed, so each line that has one must be an error.
FURTHER_CALLS = """
assert_type(pylossops.relu(annotated), Array)
assert_type(pylossops.relu(pylossops.relu(loose), out=x, device="cpu"), Array)
assert_type(pylossops.relu(x, out=tensor), Any)
assert_type(pylossops.relu([1.0]), Any)
assert_type(pylossops.relu(pylossops.relu(tensor)), Any)
assert_type(pylossops.mse_loss(unknown, x, return_grad=True)[1], Any)
assert_type(pylossops.mse_loss(loose, unknown, sample_weight=unknown), Scalar)
assert_type(pylossops.mse_loss(x, x, return_grad=True, out=(None, x)), tuple[Scalar, Array])
assert_type(pylossops.mse_loss(x, x, return_grad=wanted), Any)
assert_type(pylossops.mse_loss(x, x, return_grad=wanted, return_hess=True)[2], Array)
assert_type(pylossops.mse_loss(tensor, x, return_grad=True), tuple[Any, Any])
assert_type(pylossops.mse_loss(tensor, x, return_hess=True), tuple[Any, Any, Any])
assert_type(pylossops.softmax_cross_entropy_loss(x, [0, 1], None, "none"), Array)
assert_type(pylossops.c_ops.kldiv_loss(x, x, "batchmean", False), Scalar)
assert_type(pylossops.get_num_threads(), int)
assert_type(pylossops.__version__, str)
pylossops.mse_loss(x, x, return_grad=True).item()  # type: ignore
pylossops.mse_loss(x, x, reduction="average")  # type: ignore
pylossops.huber_loss(x, x, delta="1")  # type: ignore
pylossops.huber_loss(x, x, 1.0)  # type: ignore
pylossops.NumPyArray  # type: ignore
"""


def sample(path, parameter):
    for pattern, value in ARGUMENTS.items():
        if re.search(pattern, f"{path}:{parameter.name}"):
            return value
    return 0.5 if parameter.annotation is float else np.ones((2, 2))


def forms_of(path):
    """The arguments of a call for each combination of the options that shape the result."""
    parameters = inspect.signature(FUNCTIONS[path]).parameters
    required = {name: sample(path, p) for name, p in parameters.items() if p.default is p.empty}
    choices = [[{}, {name: True}] for name in parameters if name.startswith("return_")]
    if "reduction" in parameters:
        choices.append([{}, {"reduction": "none"}, {"reduction": "sum"}])
    for options in itertools.product(*choices):
        yield functools.reduce(dict.__or__, options, required)


def first_of(result):
    """Of floats."""
    results = result if isinstance(result, tuple) else [result]
    return next(each for each in results if each.dtype.kind == "f")


def deciding_operand(function, arguments):
    """The argument that comes back or, failing that, the one whose dtype the result takes."""
    floats = [name for name, value in arguments.items() if getattr(value, "dtype", 0) == "f8"]
    result = first_of(function(**arguments))
    (name,) = [name for name in floats if arguments[name] is result] or [
        name
        for name in floats
        if first_of(function(**{**arguments, name: np.float32(arguments[name])})).dtype == "f4"
    ]
    return name


def type_of(result):
    if isinstance(result, tuple):
        return f"tuple[{', '.join(map(type_of, result))}]"
    if isinstance(result, np.floating):
        return "Scalar"
    assert result is None or type(result) is np.ndarray
    return "Array"


def checks_of(path):
    def call(arguments, **spelled):
        for name, value in arguments.items():
            is_plain = value is None or isinstance(value, (int, float, str))
            spelled.setdefault(name, repr(value) if is_plain else "tensor")
        return f"{path}({', '.join(f'{name}={text}' for name, text in spelled.items())})"

    function, plain = FUNCTIONS[path], next(forms_of(path))
    main = deciding_operand(function, plain)
    for arguments in forms_of(path):
        result = type_of(function(**arguments))
        if path.endswith(OPTIONAL_LAST):
            result = result.replace("Array]", "Array | None]")
        if path.endswith("crf_loss"):  # `start` and `end` may have no gradient
            result = result.replace("Array, Array]]", "Array | None, Array | None]]")
        yield f"assert_type({call(arguments, **{main: 'x'})}, {result})"
    # NumPy arrays everywhere else decide nothing.
    others = {name: "x" for name, value in plain.items() if isinstance(value, np.ndarray)}
    index = "[0]" * isinstance(function(**next(forms_of(path))), tuple)
    for operand in ("tensor", "unknown"):
        yield f"assert_type({call(plain, **{**others, main: operand})}{index}, Any)"
    yield f"{call(plain, **{main: 'x'}, misspelt='0')}  # type: ignore"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    lines = FURTHER_CALLS.splitlines()
    lines += [line for path in FUNCTIONS for line in checks_of(path)]
    # A name that its module does not export is an error too.
    for module in (pylossops, pylossops.c_ops, pylossops.distributed, pylossops.reference):
        lines += [f"print({module.__name__}.{name})" for name in module.__all__]
    # Short functions, as pyright gives up on a long one.
    head, _, start = HEAD.rstrip().rpartition("\n")
    bodies = ["\n    ".join(lines[i : i + 50]) for i in range(0, len(lines), 50)]
    functions = [f"{start.replace('calls', f'calls_{i}')}\n    {b}\n" for i, b in enumerate(bodies)]
    path = tmp_path_factory.mktemp("typing") / "program.py"
    path.write_text("\n".join([head, *functions]))
    return path


def run(checker, program, *options):
    command = [sys.executable, "-m", checker, *options, program.name]
    done = subprocess.run(command, cwd=program.parent, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, f"in {program}:\n{done.stdout}{done.stderr}"


def test_mypy_infers_what_comes_back(program):
    require("mypy")
    # Silent, as mypy is about an installed package, and without the slow optional imports.
    program.with_name("mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {ROOT}\n"
        "[mypy-ml_dtypes.*,threadpoolctl.*]\nfollow_imports = skip\n"
    )
    run("mypy", program, "--config-file", "mypy.ini")


def test_pyright_infers_what_comes_back(program, monkeypatch):
    require("pyright", "nodejs_wheel")  # without the second, the first downloads Node.js
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it asks PyPI for a newer one
    settings = {"extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    program.with_name("pyrightconfig.json").write_text(json.dumps(settings))
    run("pyright", program, "--pythonpath", sys.executable)
