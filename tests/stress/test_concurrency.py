"""Every family beside other threads, fork and exit. tests/runtime/ has the simple cases."""

import pytest

from tests.stress.support import run_scenario
from tests.support import size


def test_eight_callers_while_the_thread_count_changes_and_the_cache_is_emptied():
    run_scenario("concurrent_scenarios", "eight_callers", size(100, 3000))


def test_fork_during_calls():
    run_scenario("concurrent_scenarios", "fork_during_calls", size(10, 300))


@pytest.mark.parametrize("seed", range(size(2, 40)))
def test_exit_during_calls(seed):
    run_scenario("concurrent_scenarios", "exit_during_calls", seed)
