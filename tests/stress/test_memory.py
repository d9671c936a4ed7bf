"""Leaks, and memory that runs out."""

import ctypes

import pytest

from tests.stress.support import run_scenario
from tests.support import each_value, size

glibc_only = pytest.mark.skipif(
    not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs the malloc of glibc 2.33"
)


def test_a_result_too_large_for_any_machine_is_refused_at_once():
    run_scenario("limit_scenarios", "too_large_results")


@glibc_only
@pytest.mark.measures_memory
class TestWithGlibc:
    def test_many_calls_leak_nothing(self):
        exact = "glibc.malloc.tcache_count=0"  # or freed blocks would count as in use
        run_scenario("leak_scenarios", "many_calls", size(30_000, 10**6), GLIBC_TUNABLES=exact)

    @pytest.mark.parametrize(
        "scenario", ["no_room_for_results", "cache_gives_way", "cache_gives_way_to_class_weights"]
    )
    def test_under_a_cap(self, scenario):
        run_scenario("limit_scenarios", scenario, PYLOSSOPS_NUM_THREADS="1")

    @pytest.mark.parametrize("threads", size("1", "13"))
    def test_no_room_for_scratch(self, threads):
        shapes = size([(64, 3000)], [(64, 3000), (30_000, 7), (2, 300_000)])
        run_scenario(
            "limit_scenarios", "no_room_for_scratch", shapes, PYLOSSOPS_NUM_THREADS=threads
        )

    @each_value
    @pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f2", "F")])
    @pytest.mark.parametrize("shape", [(2048, 2048), (32, 131_072)], ids=str)
    def test_no_full_size_temporary(self, shape, dtype, order):
        arguments = "no_full_size_temporary", *shape, dtype, order
        unmaps = {"MALLOC_MMAP_THRESHOLD_": str(2**17)}  # or malloc would keep the freed arrays
        run_scenario("limit_scenarios", *arguments, PYLOSSOPS_NUM_THREADS="1", **unmaps)

    def test_threads_that_cannot_be_created(self):
        run_scenario("limit_scenarios", "no_room_for_threads", MALLOC_TOP_PAD_=str(2**28))
