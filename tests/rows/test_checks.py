"""The checks of checks.py can fail."""

import functools

import numpy as np
import pytest

import pylossops
from pylossops import reference
from tests.oracle import Through
from tests.rows.checks import as_tuple, check_family
from tools.accuracy.row_inputs import logits

FAMILY = [name for name in pylossops.__all__ if "softmax" in name and not name.startswith("c_")]


@pytest.mark.parametrize("wrong", ["cross_entropy", *FAMILY])
def test_an_error_of_100_ulp_is_noticed(wrong):
    def rounded(error, name, *arguments, **options):
        results = as_tuple(getattr(reference, name)(*arguments, **options))
        return tuple(np.float32(each * (1 + error * (name == wrong))) for each in results)

    x = logits((9, 5), deviation=1)
    check_family(Through(functools.partial(rounded, 0)), x)
    with pytest.raises(AssertionError, match="are wrong"):
        check_family(Through(functools.partial(rounded, 100 * 2**-23)), x)
