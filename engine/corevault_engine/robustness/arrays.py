"""The arrays that screening and the defences take and return."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from corevault_engine.errors import BadInput

Pixels = NDArray[np.uint8]


def checked_pixels(pixels: Pixels) -> Pixels:
    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)) or not pixels.size:
        raise BadInput(
            f"The image is a {pixels.dtype} array of shape {pixels.shape}. "
            "Pass uint8 pixels of shape (height, width) or (height, width, 3)."
        )
    return pixels


def rounded_pixels(levels: NDArray[Any]) -> Pixels:
    pixels: Pixels = np.rint(np.clip(levels, 0, 255)).astype(np.uint8)
    return pixels
