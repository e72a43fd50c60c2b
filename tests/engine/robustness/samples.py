"""Photographs, and a perturbation that is shaped like a CNN's gradient."""

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data


def photographs():
    return [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]


def perturbed(pixels, radius=8):
    """Signs of a field that is smooth over a pixel or two, and partly shared by the channels."""
    rng = np.random.default_rng(0)
    shape = np.atleast_3d(pixels).shape
    field = rng.normal(size=shape) + rng.normal(size=(*shape[:2], 1))
    signs = np.sign(gaussian_filter(field, 0.8, axes=(0, 1)) - gaussian_filter(field, 2, axes=(0, 1)))
    return np.clip(pixels + radius * signs.reshape(pixels.shape), 0, 255).astype(np.uint8)


def matrix_with(singular_values, rows, columns):
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.normal(size=(side, len(singular_values))))[0] for side in (rows, columns))
    return u * singular_values @ v.T


NOT_PIXELS = [
    np.zeros((80, 80), np.float32),
    np.zeros((80, 80, 3), np.uint16),
    np.zeros((80, 80, 4), np.uint8),
    np.zeros((3, 80, 80), np.uint8),
    np.zeros((0, 80), np.uint8),
    np.zeros(80, np.uint8),
]
