"""Random calls give a right result or the contract's exception, and never anything else.

STRESS_CASES is the number of cases over all back ends. A failure names its seeds, and
STRESS_SEEDS=12,345 runs just those, on each back end.
"""

import collections
import functools
import os

import numpy as np
import pytest

import pylossops
from pylossops.reference._bounds import Exemption
from tests.backends import GPUS, ISAS, backend
from tests.properties import activations, case
from tests.properties.case import GENERATORS, Case

CASES = int(os.environ.get("STRESS_CASES") or 2600)
SHARES = dict.fromkeys(ISAS, 6) | {name: 1 if name == "emulator" else 6 for name in GPUS}
REPORTED_FAILURES = 20
# The share of right results that may need each exemption, so that none hides a common fault.
MOST_EXEMPT = {
    Exemption.OVERFLOW: 0.01, Exemption.INFINITE_UPSTREAM: 0.008, Exemption.NO_PROMISE: 0.004,
    Exemption.REFERENCE_OVERFLOW: 0.0005,
}  # fmt: skip
pytestmark = pytest.mark.filterwarnings("ignore:.*has no effect")


def seeds_for(name):
    """Each back end has its own."""
    if replayed := os.environ.get("STRESS_SEEDS"):
        return [int(seed) for seed in replayed.split(",")]
    turns = [each for each, share in SHARES.items() for _ in range(share)]
    return [seed for seed in range(CASES) if turns[seed % len(turns)] == name]


def run(seeds, on_gpu=False):
    """Counts the outcomes and the exemptions used, and describes the failures."""
    outcomes, failures = collections.Counter(), []
    for seed in seeds:
        each = Case(seed, on_gpu)
        try:
            outcomes.update([each.run(), *each.exemptions])
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"STRESS_SEEDS={seed}: {each}\n    {type(error).__name__}: {error}")
            if len(failures) == REPORTED_FAILURES:
                break
    return outcomes, failures


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("name", SHARES)
def test_random_calls(name):
    with backend(name):
        outcomes, failures = run(seeds_for(name), name in GPUS)
    print(name, outcomes)
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    for why, share in MOST_EXEMPT.items():
        assert outcomes[why] <= 2 + share * outcomes[None], why.value


def test_every_array_function_has_a_generator():
    others = {"empty_cache", "get_num_threads", "info", "set_num_threads"}
    functions = {name for name in pylossops.__all__ if callable(getattr(pylossops, name))}
    functions |= {f"distributed.{name}" for name in pylossops.distributed.__all__}
    others |= {"distributed.register_ring", "distributed.unregister_ring"}
    # These have no kernel of their own, and neither out= nor device=.
    others |= {name for name in functions if name.startswith("linear_")}
    assert set(GENERATORS) == functions - others


def inaccurate(real, x, **options):
    result = real(x, **options)
    np.asarray(result)[...] *= 1 + 100 * np.finfo("f4").eps
    return result


def writing_to_its_input(real, x, **options):
    result = real(x, **options)
    if isinstance(x, np.ndarray) and x.flags.writeable and x is not result:
        x[...] = 1
    return result


def raising_another_error(real, x, **options):
    try:
        return real(x, **options)
    except TypeError as error:
        raise ValueError(*error.args) from None


def raising_no_error(real, x, **options):
    return real(x, **options | {"device": None})


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize(
    ("fault", "report"),
    [
        (inaccurate, "are wrong"),
        (writing_to_its_input, "was changed"),
        (raising_another_error, "ValueError: atan"),
        (raising_no_error, "DID NOT RAISE"),
    ],
)
def test_a_fault_is_noticed(monkeypatch, fault, report):
    real = pylossops.atan
    monkeypatch.setattr(case, "FAMILIES", {activations: 1})
    monkeypatch.setattr(activations, "GENERATORS", {"atan": activations.activation})
    assert not run(range(60))[1]
    wrong = functools.wraps(real)(lambda x, **options: fault(real, x, **options))
    monkeypatch.setattr(pylossops, "atan", wrong)
    assert any(report in failure for failure in run(range(60))[1])
