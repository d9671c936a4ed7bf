"""float16 products of the linear loss need no loss scale, and their own causes no overflow."""

import numpy as np
import pytest

from pylossops import linear_cross_entropy, reference
from tests.support import nan, peer


def gradients(hidden, matrix, labels, **options):
    """With PyTorch's float16 products, and the exact ones."""
    torch = peer("torch")
    arrays = [torch.tensor(np.asarray(each), dtype=torch.float16) for each in (hidden, matrix)]
    options |= {"linear_bias": torch.zeros(len(matrix), dtype=torch.float16), "return_grad": True}
    got = linear_cross_entropy(*arrays, labels, **options)[1]
    return [each.numpy() for each in got], reference.linear_cross_entropy(
        *arrays, labels, **options
    )[1]


def check(*arrays, **options):
    """Four roundings to float16: of the logits' gradient, a product, and two in PyTorch's sums."""
    for got, want in zip(*gradients(*arrays, **options), strict=True):
        np.testing.assert_allclose(got, want, 4 * 2**-11, 2**-24)


def test_a_mean_over_many_confident_rows():
    (_, weight_grad, _), _ = gradients(np.ones((8192, 1)), [[0], [-9]], np.zeros(8192, int))
    np.testing.assert_allclose(weight_grad, [[-1.234e-4], [1.234e-4]], 1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunk_size": 100},
        {"weight": [1e-3, 1e-3], "sample_weight": 1e6},
        {"weight": [1e4, 1], "label_smoothing": 0.5},
        {"z_loss": 1e-4},
        {"z_loss": 0.25},
        {"out_grad": 2.0**-4},
        {"reduction": "sum", "out_grad": 2.0**-13},
    ],
    ids=str,
)
def test_small_gradients(options):
    labels = np.where(np.arange(8192) == 5, -100, 0)
    hidden = np.where(labels == 0, 1, nan)[:, None]
    check(hidden, [[0], [-9]], labels, **options)


@pytest.mark.parametrize("z_loss", [0, 1e-4])
def test_one_row_with_a_huge_feature(z_loss):
    hidden = np.c_[np.ones(8192), np.arange(8192) == 0] * [1, 3e4]
    got, want = gradients(hidden, [[0, 0], [-9, 0]], np.zeros(8192, int), z_loss=z_loss)
    # The scale is at least 2**10 here, which leaves the logits' gradient 8 bits.
    np.testing.assert_allclose(got[1], want[1], 2**-8)


@pytest.mark.parametrize(("feature", "weight"), [(2**13, 2**-10), (2**-10, 2**13), (2**-6, 2**-6)])
@pytest.mark.parametrize("z_loss", [0, 0.125])
def test_large_products_do_not_overflow(feature, weight, z_loss):
    """Each row is wrong in the same way, so nothing cancels."""
    check(np.full((512, 1), feature), [[weight], [-weight]], np.ones(512, int), z_loss=z_loss)
