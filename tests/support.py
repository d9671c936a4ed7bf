"""What the test files share."""

import importlib
import importlib.util
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np
import pytest

from pylossops.testing import ulp_error

ROOT = Path(__file__).parent.parent
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
INTEGERS = [np.dtype(kind + size) for kind in "iu" for size in "1248"]
inf, nan = np.inf, np.nan

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_precisions = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
mpmath.mp.dps = 60


def peer(name):
    """Imports an optional library. `make test-peers` makes its absence a failure."""
    if os.environ.get("SKIP_PEERS"):
        pytest.skip("SKIP_PEERS is set", allow_module_level=True)
    with warnings.catch_warnings(action="ignore"):
        if os.environ.get("REQUIRE_PEERS"):
            return importlib.import_module(name)
        return pytest.importorskip(name)


def skip_as_missing(name):
    if os.environ.get("REQUIRE_PEERS"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"needs {name}", allow_module_level=True)


def require(*packages):
    """As `peer` does, but without importing them, and whatever SKIP_PEERS says."""
    for package in packages:
        if not importlib.util.find_spec(package):
            skip_as_missing(package)


def f32(values):
    return np.array(values, np.float32)


def compute_type(dtype):
    return np.dtype("f8" if dtype == "f8" else "f4")


def assert_accurate(got, want, ulps=8, scale=None):
    """The documented bound: `ulps` of the compute type at `scale`, which is by default the wanted
    value, plus a rounding for 16-bit results, plus the allowance for subnormals."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    info = np.finfo(compute_type(got.dtype))
    with np.errstate(all="ignore"):
        size = abs(want) if scale is None else np.maximum(abs(want), scale)
        allowed = ulps * np.ldexp(info.eps.astype("f8"), np.frexp(size)[1] - 1) * (size != 0)
        allowed = allowed + (1e-304 if got.dtype == "f8" else 1e-35)
        if got.itemsize == 2:
            narrow = ml_dtypes.finfo(got.dtype)
            exponent = np.frexp(np.maximum(abs(want), float(narrow.tiny)))[1] - 1
            allowed = allowed + np.ldexp(float(narrow.eps) / 2, exponent)
        error = abs(got.astype(want.dtype if want.itemsize > 8 else "f8") - want)
        right = (np.isfinite(want) & (error <= allowed)) | (ulp_error(got, want) == 0)
    if not right.all():
        first = tuple(int(i) for i in np.argwhere(~right)[0])
        pytest.fail(
            f"{(~right).sum()} of {right.size} are wrong; at {first}: {got[first]!r},"
            f" wanted {want[first]!r} ({ulp_error(got, want)[first]:.3g} ULP)"
        )


def assert_printed(got, want):
    """For float32 results against values that are given to nine digits."""
    assert_accurate(got, np.array(want, "f8"))


def assert_same_bits(a, b):
    a, b = np.asarray(a), np.asarray(b)
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    assert a.tobytes() == b.tobytes()


def cancelling(rng, size, dtype):
    """Of both signs and many sizes, and summing to far less than the largest."""
    half = rng.normal(size=size // 2) * 2.0 ** rng.integers(-20, 20, size // 2)
    return rng.permutation(np.concatenate([half, -half, np.ones(size % 2)])).astype(dtype)


def to_long_double(value):
    if not mpmath.isfinite(value):
        return np.longdouble(float(value))
    fraction, exponent = mpmath.frexp(value)
    high = float(fraction)
    with np.errstate(all="ignore"):
        exponent = max(-20000, min(20000, exponent))
        return np.ldexp(np.longdouble(high) + float(fraction - high), exponent)


def exactly(formula, *arrays):
    """An mpmath formula on each element, as long doubles."""
    arrays = np.broadcast_arrays(*(np.asarray(a).astype("f8") for a in arrays))
    rows = zip(*(a.ravel().tolist() for a in arrays), strict=True)
    values = [to_long_double(formula(*map(mpmath.mpf, row))) for row in rows]
    return np.array(values, np.longdouble).reshape(arrays[0].shape)


def _unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def _spread(array):
    moved = np.zeros([2 * n + 1 for n in array.shape], array.dtype)
    moved = moved[(slice(1, None, 2),) * array.ndim]
    moved[...] = array
    return moved


def _padded(array):
    moved = np.zeros([n + 3 for n in array.shape], array.dtype)[(slice(1, -2),) * array.ndim]
    moved[...] = array
    return moved


# Writable copies with the same values.
LAYOUTS = {
    "dense": np.copy,
    "fortran": lambda a: a.copy("F"),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "spread": _spread,
    "padded": _padded,
    "unaligned": _unaligned,
    "swapped": lambda a: a.copy() if a.dtype == BFLOAT16 else a.astype(a.dtype.newbyteorder()),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def shell_script(path, text):
    """A stand-in for a program."""
    path.write_text(f"#!/bin/sh\n{textwrap.dedent(text)}\n")
    path.chmod(0o755)
    return str(path)


def run_python(code, check=True, **environment):
    """Runs code in a new process that has imported nothing yet."""
    settings = ("PYLOSSOPS_", "OMP_NUM_THREADS")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={**inherited, **environment},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
