"""Images for tests, cut from the photographs that ship with scikit-image."""

import io
from functools import cache
from pathlib import Path

import numpy as np
import skimage
from PIL import Image

NAMES = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png")


@cache
def _source(name):
    return np.asarray(Image.open(Path(skimage.__file__).with_name("data") / name).convert("RGB"))


def photo(seed=0, height=96, width=128):
    """A crop of a real photograph, with a little noise so that no two seeds give the same. Up to 300×450."""
    random = np.random.default_rng(seed)
    source = _source(NAMES[seed % len(NAMES)])
    top, left = (random.integers(0, room + 1) for room in (source.shape[0] - height, source.shape[1] - width))
    crop = source[top : top + height, left : left + width] + random.integers(-2, 3, (height, width, 3))
    return crop.clip(0, 255).astype(np.uint8)


def encoded(pixels, format="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def decoded(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def psnr(original, copy):
    assert original.shape == copy.shape
    error = np.mean((original.astype(float) - copy) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf


def write_folder(folder, files):
    """`files` maps each relative path to its bytes, text or pixels."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = encoded(content) if isinstance(content, np.ndarray) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
