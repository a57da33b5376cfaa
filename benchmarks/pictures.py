"""Photographs that ship with scikit-image and scikit-learn."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_images


def crops(count: int, held_out: bool = False) -> Iterator[Image.Image]:
    """Seeded squares. Those that are `held_out` come from other photographs."""
    china, flower = load_sample_images().images
    photographs = [data.chelsea(), data.rocket(), flower] if held_out else [data.astronaut(), data.coffee(), china]
    rng = np.random.default_rng(int(held_out))
    for index in range(count):
        pixels = photographs[index % len(photographs)]
        side = int(min(pixels.shape[:2]) * rng.uniform(0.3, 1))
        top, left = (rng.integers(length - side + 1) for length in pixels.shape[:2])
        yield Image.fromarray(pixels[top : top + side, left : left + side][:, :: rng.choice([1, -1])])
