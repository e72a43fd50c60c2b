"""Fill Numba's cache, so that a new container does not wait for the compiler."""

import tempfile

import numpy as np

import corevault
from corevault_engine.settings import FORMATS

if __name__ == "__main__":
    pixels = np.random.default_rng(0).normal(128, 8, (96, 96, 3)).astype(np.uint8)
    # An open vault, so that no key is left in the image.
    with tempfile.TemporaryDirectory() as folder, corevault.create(folder, privacy="open") as vault:
        for format in FORMATS:
            dataset = vault.dataset(format)
            dataset.put("noise.png", pixels, format=format)
            dataset.get("noise.png")
