"""Runs a quick part of the tests, or those that are named, on the CPU alone."""

import sys

import pytest

# Every family against its reference, and the threads. None starts a process, which qemu cannot.
QUICK_TESTS = [
    "tests/activations/test_values.py::test_whole_range",
    "tests/activations/test_special_values.py",
    "tests/interop/test_arrays.py::test_array_likes",
    "tests/interop/test_arrays.py::test_bad_call_is_explained_and_changes_nothing",
    "tests/interop/test_arrays.py::test_every_16_bit_value_is_read_exactly_and_rounded_once",
    "tests/interop/test_arrays.py::test_random_views",
    "tests/distributed/test_kernels.py::test_each_kind_of_kernel",
    "tests/pooling/test_values.py::test_random_geometry",
    "tests/pooling/test_values.py::test_values_are_compared_and_copied_exactly",
    "tests/runtime/test_repeatability.py::test_sums_whose_terms_cancel",
    "tests/pointwise/test_values.py::test_whole_range",
    "tests/pointwise/test_sigmoid_loss.py::test_known_values",
    "tests/pointwise/test_sigmoid_loss.py::test_whole_range",
    "tests/rows/test_neighbours.py::test_special_rows_change_no_bit_of_the_others",
    "tests/rows/test_softmax_loss.py::test_a_maximum_that_several_classes_share",
    "tests/rows/test_softmax_loss.py::test_confident_and_extreme_rows",
    "tests/rows/test_softmax_options.py::test_training_options",
    "tests/rows/test_shapes.py::test_every_axis",
    "tests/rows/test_shapes.py::test_few_long_rows",
    "tests/rows/test_dice_loss.py::test_every_set_of_axes",
    "tests/images/test_softmax_dice.py::test_shapes",
    "tests/images/test_ssim.py::test_shapes",
    "tests/sequences/test_ctc_values.py::test_random_problems",
    "tests/sequences/test_ctc_values.py::test_the_sum_over_every_path",
    "tests/sequences/test_ctc_shapes.py::test_target_lengths_beside_each_vector_width",
    "tests/sequences/test_alignment.py::test_sizes",
    "tests/sequences/test_rnnt.py::test_sizes",
    "tests/sequences/test_crf.py::test_sizes",
]

if __name__ == "__main__":
    options = ["-q", "--tb=short", "-k", "not emulator and not hardware"]
    sys.exit(pytest.main([*options, *(sys.argv[1:] or QUICK_TESTS)]))
