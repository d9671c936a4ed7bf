"""Sharpens a blurred photograph by descending MS-SSIM, and saves the pictures.

It looks for the picture that, blurred in the same way, looks most like the given one. It needs
scikit-learn, which has the photograph, and Pillow.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

import pylossops

STEPS, RATE = 100, 0.01
SIMILARITY: dict[str, Any] = {"data_range": 1.0, "axis": (0, 1)}  # the channels are last


def blur(picture: Any) -> Any:
    """It is symmetric, so it also takes a gradient back through itself."""
    return gaussian_filter(picture, (1.5, 1.5, 0))


def restore(blurred: Any) -> Any:
    picture, momentum, squares = blurred.copy(), np.zeros_like(blurred), 0.0
    for step in range(1, STEPS + 1):
        _, grad = pylossops.ms_ssim_loss(blur(picture), blurred, return_grad=True, **SIMILARITY)
        grad = blur(grad)
        momentum = 0.9 * momentum + 0.1 * grad
        squares += float(np.mean(grad**2))
        picture = np.clip(picture - RATE * momentum / (squares / step) ** 0.5, 0, 1)
    return picture


def main(folder: Path) -> None:
    sharp = load_sample_image("china.jpg")[80:336, 40:296].astype(np.float32) / 255
    blurred = blur(sharp)
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in {"sharp": sharp, "blurred": blurred, "restored": restore(blurred)}.items():
        path = folder / f"{name}.png"
        Image.fromarray(np.round(255 * picture).astype(np.uint8)).save(path)
        similarity = 1 - pylossops.ssim_loss(picture, sharp, **SIMILARITY)
        print(f"SSIM of {name}: {similarity:.3f}, in {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/pictures"))
