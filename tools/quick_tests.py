"""Runs a quick part of the tests, or those that are named, on the CPU alone."""

import sys

import pytest

# Every family against its reference, and the threads. None starts a process, which qemu cannot.
QUICK_TESTS = [
    "tests/test_activations.py::test_whole_range",
    "tests/test_activations_special.py",
    "tests/test_arrays.py::test_array_likes",
    "tests/test_arrays.py::test_bad_call_is_explained_and_changes_nothing",
    "tests/test_arrays.py::test_every_16_bit_value_is_read_exactly_and_rounded_once",
    "tests/test_arrays.py::test_random_views",
    "tests/test_class_parallel.py::test_each_kind_of_kernel",
    "tests/test_pooling.py::test_random_geometry",
    "tests/test_pooling.py::test_values_are_compared_and_copied_exactly",
    "tests/test_runtime.py::test_same_bits_at_any_thread_count",
    "tests/test_sigmoid_loss.py::test_known_values",
    "tests/test_sigmoid_loss.py::test_whole_range",
    "tests/test_softmax_loss.py::test_confident_and_extreme_rows",
    "tests/test_softmax_options.py::test_training_options",
    "tests/test_softmax_shapes.py::test_every_axis",
    "tests/test_softmax_shapes.py::test_long_rows",
]

if __name__ == "__main__":
    options = ["-q", "--tb=short", "-k", "not emulator and not hardware"]
    sys.exit(pytest.main([*options, *(sys.argv[1:] or QUICK_TESTS)]))
