"""The suite's own checks can fail."""

import numpy as np
import pytest

from tests.oracle import assert_right
from tests.stress.every_call import Operands, class_parallel_losses, row_calls
from tests.support import assert_accurate, f32, for_each, inf, nan


def test_an_error_of_100_ulp_in_any_result_over_rows_is_noticed():
    def check(each):
        results = each()
        for wrong in range(len(results)):
            got = [a * f32(1 + 100 * 2**-23 * (i == wrong)) for i, a in enumerate(results)]
            with pytest.raises(AssertionError, match="are wrong"):
                assert_right(tuple(got), each.name, *each.arguments, **each.options)

    calls = *row_calls(9, 5, "f4", -1), *class_parallel_losses(Operands(9, 5, "f4"))
    # With soft labels these calls have a label equal to its probability, and so a gradient of 0.
    for_each([each for each in calls if not each.options.get("soft_label")], check)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (f32(1 + 9 * 2**-23), 1.0),
        (np.float16(1 + 2**-10), 1.0),
        (f32(1e-30), 0.0),
        (f32(nan), 1.0),
        (f32(1), inf),
    ],
)
def test_the_bound_for_a_known_answer_can_fail(got, want):
    with pytest.raises(AssertionError, match="are wrong"):
        assert_accurate(got, want)
