"""Comparisons with other libraries."""

import numpy as np


def with_gradient(library, function, out_grad, x, *others):
    """PyTorch's or Paddle's results, and then the gradient of sum(out_grad * the last of them)."""
    if library.__name__ == "torch":
        leaf, convert = library.tensor(x, requires_grad=True), library.tensor
    else:
        leaf, convert = library.to_tensor(x, stop_gradient=False), library.to_tensor
    results = function(leaf, *(convert(a) if isinstance(a, np.ndarray) else a for a in others))
    results = results if isinstance(results, tuple | list) else [results]
    (results[-1] * convert(np.asarray(out_grad, x.dtype))).sum().backward()
    return [each.detach().numpy() for each in (*results, leaf.grad)]


def assert_agree(got, want, epsilons=16, least=0):
    """The peers cancel near 0 and in the tails, so they are only good relative to their largest
    result, or to terms of the size `least`."""
    for ours, theirs in zip(got, want, strict=True):
        tolerance = epsilons * np.finfo(ours.dtype).eps * max(least, abs(theirs).max())
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, 0, tolerance, equal_nan=False)
