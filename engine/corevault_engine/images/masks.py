"""Tells photographs from masks and drawings, which lossy cores would harm."""

import numpy as np

from corevault_engine.images.items import Pixels


def is_photograph(pixels: Pixels) -> bool:
    grey = pixels if pixels.ndim == 2 else pixels[..., 1]
    steps = np.abs(np.diff(grey.astype(np.int16), axis=1))
    return bool(steps.size > 64 and np.mean((steps > 0) & (steps < 8)) > 0.1)
