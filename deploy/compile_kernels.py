"""Fill Numba's cache, so that a new container does not wait for the compiler."""

import numpy as np

from corevault_engine import codec
from corevault_engine.images.masks import is_photograph
from corevault_engine.settings import FORMATS

if __name__ == "__main__":
    pixels = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    is_photograph(pixels)
    for format in FORMATS:
        codec.decode(codec.encode(pixels, format=format))
