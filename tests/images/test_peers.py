"""The image losses against MONAI, scikit-image and pytorch-msssim, as the manual maps them."""

import numpy as np
import pytest

import pylossops
from tests.images.test_softmax_dice import problem
from tests.images.test_ssim import pictures
from tests.peers import assert_agree, with_gradient
from tests.support import peer

torch, monai = peer("torch"), peer("monai.losses")
LABELS = {"to_onehot_y": True}


@pytest.mark.parametrize("batch", [False, True])
def test_dice_and_tversky(batch):
    x, labels = problem((2, 4, 9, 11), "f8", ignored=0)
    theirs = {"softmax": True, "batch": batch, "smooth_nr": 0.5, "smooth_dr": 0.5, **LABELS}
    for loss, options in [
        (monai.DiceLoss(**theirs), {"smooth": 0.5}),
        (
            monai.DiceLoss(**theirs, include_background=False),
            {"smooth": 0.5, "weight": [0, 1, 1, 1]},
        ),
        (monai.DiceLoss(**theirs, jaccard=True), {"smooth": 0.5, "alpha": 1, "beta": 1}),
        (
            monai.TverskyLoss(**theirs, alpha=0.3, beta=0.7),
            {"smooth": 1, "alpha": 0.3, "beta": 0.7},
        ),
    ]:
        got = pylossops.softmax_dice_loss(
            x, labels, axis=1, batch=batch, return_grad=True, **options
        )
        assert_agree(got, with_gradient(torch, loss, 1, x, labels[:, None]))


def test_focal():
    x, labels = problem((2, 4, 9, 11), "f8", ignored=0)
    got = pylossops.softmax_focal_loss(x, labels, axis=1, gamma=1.5, return_grad=True)
    loss = monai.FocalLoss(use_softmax=True, gamma=1.5, **LABELS)  # a mean over classes too
    want = with_gradient(torch, lambda *given: 4 * loss(*given), 1, x, labels[:, None])
    assert_agree([np.float32(each) for each in got], want)  # it computes in float32


def test_ssim_in_scikit_image():
    x, y = pictures((30, 33, 3), "f8")
    want = peer("skimage.metrics").structural_similarity(
        x, y, data_range=1, gaussian_weights=True, use_sample_covariance=False, channel_axis=2
    )
    assert_agree([pylossops.ssim_loss(x, y, data_range=1, axis=(0, 1))], [1 - want], least=1)


def test_ssim_in_monai_and_pytorch_msssim():
    """Their windows are rounded to float32."""
    (x, y), other = pictures((2, 2, 176, 192), "f8"), peer("pytorch_msssim")
    for ours, theirs, options in [
        (
            pylossops.ssim_loss,
            monai.SSIMLoss(2, win_size=7, kernel_sigma=1.0),
            {"window_size": 7, "sigma": 1.0},
        ),
        (pylossops.ssim_loss, lambda *xy: 1 - other.ssim(*xy, data_range=1), {}),
        (pylossops.ms_ssim_loss, lambda *xy: 1 - other.ms_ssim(*xy, data_range=1), {}),
    ]:
        got = ours(x, y, data_range=1, return_grad=True, **options)
        assert_agree([np.float32(each) for each in got], with_gradient(torch, theirs, 1, x, y), 400)
