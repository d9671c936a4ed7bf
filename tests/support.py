"""What the test files share."""

import importlib
import importlib.util
import os
import re
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np
import pytest

import pylossops
from pylossops.reference._bounds import ULPS, Bound
from pylossops.testing._expected import expected_within
from pylossops.testing._matches import fault_of

ROOT = Path(__file__).parent.parent
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f2"), BFLOAT16, np.dtype("f4"), np.dtype("f8")]
INTEGERS = [np.dtype(kind + size) for kind in "iu" for size in "1248"]
REDUCTIONS = ["none", "sum", "mean"]
FULL = bool(os.environ.get("STRESS"))
inf, nan = np.inf, np.nan

every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_precisions = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
every_reduction = pytest.mark.parametrize("reduction", REDUCTIONS)
each_value = pytest.mark.each_value
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
mpmath.mp.dps = 60


def size(quick, full):
    """What `make test` takes, or what `make stress` does."""
    return full if FULL else quick


def cases_of(names, table):
    """Parametrizes a test by the values of a dictionary, whose keys name them."""
    return pytest.mark.parametrize(names, table.values(), ids=table)


def peer(name):
    """Imports an optional library. `make test-peers` makes its absence a failure."""
    if os.environ.get("SKIP_PEERS"):
        pytest.skip("SKIP_PEERS is set", allow_module_level=True)
    with warnings.catch_warnings(action="ignore"):
        load = importlib.import_module if os.environ.get("REQUIRE_PEERS") else pytest.importorskip
        module = load(name)
    if name == "torch":  # on a busy machine, its threads take milliseconds to meet for each call
        module.set_num_threads(1)
    return module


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


def assert_accurate(got, want, ulps=ULPS, scale=0):
    """For a known answer: the general bound, in ULP of `scale` if that is larger than `want`."""
    __tracebackhide__ = True
    got = np.asarray(got)
    with np.errstate(all="ignore"):
        expected = expected_within(Bound(np.asarray(scale), ulps), np.asarray(want), got.dtype.name)
    if fault := fault_of(got, expected):
        raise AssertionError(fault)


def assert_printed(got, want):
    """For float32 results against values that are given to nine digits."""
    assert_accurate(got, np.array(want, "f8"))


def assert_same_bits(a, b):
    a, b = np.asarray(a), np.asarray(b)
    assert (a.shape, a.dtype) == (b.shape, b.dtype)
    assert a.tobytes() == b.tobytes()


def assert_all_same_bits(got, want):
    for pair in zip(got, want, strict=True):
        assert_same_bits(*map(to_host, pair))


def assert_same_at_any_thread_count(work):
    """`work()` gives several arrays."""
    before, found = pylossops.get_num_threads(), []
    try:
        for threads in (1, 3, 8):
            pylossops.set_num_threads(threads)
            found.append(work())
    finally:
        pylossops.set_num_threads(before)
    for results in found[1:]:
        assert_all_same_bits(results, found[0])


def for_each(cases, check):
    """Runs every case, so that one failure names all the ops that are wrong."""
    assert cases
    failures = []
    for case in cases:
        try:
            check(case)
        except (AssertionError, pytest.fail.Exception) as error:
            failures.append(f"{case}: {error}")
    if failures:
        pytest.fail("\n".join(failures))


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def to_host(array):
    return array.numpy() if isinstance(array, pylossops.cuda.DeviceArray) else array


def cast(values, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


def cancelling(rng, count, dtype):
    """Of both signs and many sizes, and summing to far less than the largest."""
    half = rng.normal(size=count // 2) * 2.0 ** rng.integers(-20, 20, count // 2)
    return rng.permutation(np.concatenate([half, -half, np.ones(count % 2)])).astype(dtype)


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
every_layout = cases_of("layout", LAYOUTS)


def code_blocks(page, language="python"):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    assert blocks
    return blocks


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
