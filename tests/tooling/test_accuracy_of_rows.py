"""The part of `make accuracy` that measures the ops over rows."""

import itertools

import numpy as np
import pytest

import pylossops
from tests.oracle import Through, expected_of
from tests.rows.test_training_accuracy import solved
from tests.support import FLOATS, both_precisions, run_python
from tools.accuracy import row_formulas
from tools.accuracy.hard_rows import CASES, operands
from tools.accuracy.rows import LINES

pytestmark = pytest.mark.skipif(not row_formulas.HAS_LONG_DOUBLE, reason="needs long double")
every_line = pytest.mark.parametrize("name", [name for name in LINES if "20,000" not in name])


@pytest.mark.parametrize("case", CASES)
def test_the_formulas_use_under_a_hundredth_of_the_float64_bound(case):
    x, target, options, want = solved(case, 17, FLOATS[3])
    name, options = CASES[case][0], options | {"reduction": "none"}
    got = row_formulas.loss(name, x, target, **options)
    expected = expected_of(
        name, *operands(name, x, target), exact=tuple(want), return_grad=True, **options
    )
    for result, each in zip(got, expected, strict=True):
        assert (abs(result - each.want) <= each.allowed / 100 + 1e-304).all()


@every_line
@both_precisions
def test_the_first_trials_are_within_the_bound(name, dtype):
    for trial in itertools.islice(LINES[name](dtype, 50), 4):
        assert trial.shares(pylossops).max() <= 1


@every_line
@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_an_error_in_each_result_is_noticed(name, factor):
    def spoiled(results):
        return tuple(map(spoiled, results)) if isinstance(results, tuple) else results * factor

    ops = Through(lambda op, *given, **options: spoiled(getattr(pylossops, op)(*given, **options)))
    assert next(LINES[name](FLOATS[2], 50)).shares(ops).min() > 1


@pytest.mark.parametrize("factor", [1, 1.001])
def test_the_command_fails_only_if_a_bound_is_broken(factor):
    done = run_python(
        f"""
        import sys
        import pylossops
        from tools.accuracy.__main__ import main

        softmax = pylossops.softmax
        pylossops.softmax = lambda x: softmax(x) * {factor}
        sys.argv[1:] = "^softmax$", "--quick"
        sys.exit(main())
        """,
        check=False,
        PYLOSSOPS_NUM_THREADS="1",
    )
    assert "| `softmax` |" in done.stdout
    is_broken = factor != 1
    assert done.returncode == is_broken
    assert ("over the bound" in done.stdout) == ("break the bound" in done.stderr) == is_broken
