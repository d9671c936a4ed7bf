"""What a user's mypy sees."""

import functools
import pkgutil
import subprocess
import sys
import typing

import numpy as np
import pytest

import pylossops
from tests.distributed.ranks.teams import ThreadCommunicator
from tests.support import ROOT, require

FLAGS = {
    "binary_cross_entropy_with_logits": "return_grad",
    "cross_entropy": "return_grad",
    "distributed.cross_entropy": "return_grad",
    "softmax_cross_entropy_loss": "return_log_prob",
}

HEAD = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import pylossops

Array = NDArray[Any]
Scalar = np.floating[Any]
x = np.zeros((2, 3), np.float32)
annotated: NDArray[np.float64]
wanted: bool
"""

# Strict mode reports an ignore that is not needed, so the last lines must each be an error.
CALLS = """
assert_type({f}(x, [0, 1]{group}), Scalar)
assert_type({f}(annotated, x{group}, reduction="sum", {flag}=False, ignore_index=None), Scalar)
assert_type({f}(x, x{group}, reduction="none", out=x, validate=False), Array)
assert_type({f}(x, x{group}, {flag}=True, out=(None, x), device="cpu"), tuple[Scalar, Array])
assert_type({f}(x, x{group}, reduction="none", {flag}=True), tuple[Array, Array])
assert_type({f}([[0.0, 1.0]], [0]{group}), Any)
assert_type({f}(pylossops.cuda.to_device(x), x{group}, {flag}=True), tuple[Any, Any])
assert_type({f}(x, x{group}, {flag}=wanted), Any)
{f}(x, x{group}, {flag}=True).item()  # type: ignore[attr-defined]
{f}(x, x{group}, reduction="average")  # type: ignore[call-overload]
{f}(x, x{group}, ignore=0)  # type: ignore[call-overload]
"""


def test_result_types(tmp_path):
    require("mypy")
    calls = [
        CALLS.format(f=f"pylossops.{name}", flag=flag, group=", None" * ("distributed" in name))
        for name, flag in FLAGS.items()
    ]
    # Strict mode also reports a name that its module does not export.
    for module in (pylossops, pylossops.c_ops, pylossops.distributed, pylossops.reference):
        calls += [f"{module.__name__}.{name}\n" for name in module.__all__]
    program = tmp_path / "program.py"
    program.write_text(HEAD + "".join(calls))
    # Silent, as mypy is about an installed package, and without the slow optional imports.
    settings = tmp_path / "mypy.ini"
    settings.write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = {ROOT}\n"
        "[mypy-ml_dtypes.*,threadpoolctl.*]\nfollow_imports = skip\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", settings, program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("name", "flag"), FLAGS.items())
def test_those_types_are_true(name, flag):
    function, x = pkgutil.resolve_name(f"pylossops.{name}"), np.zeros((2, 2), np.float32)
    if "distributed" in name:
        function = functools.partial(function, group=ThreadCommunicator(1))
    target = x if name.startswith("binary") else [0, 1]
    for reduction, kind in (("mean", np.floating), ("sum", np.floating), ("none", np.ndarray)):
        assert isinstance(function(x, target, reduction=reduction), kind)
        loss, second = function(x, target, reduction=reduction, **{flag: True})
        assert isinstance(loss, kind)
        assert isinstance(second, np.ndarray)


@pytest.mark.parametrize("name", [*FLAGS, "linear_cross_entropy"])
def test_overloads_take_every_parameter(name):
    function = pkgutil.resolve_name(f"pylossops.{name}")
    assert typing.get_overloads(function)
    for overload in typing.get_overloads(function):
        hints = typing.get_type_hints(overload)
        (options,) = typing.get_args(hints.pop("options"))
        assert {*hints, *options.__annotations__} == set(function.__annotations__)
