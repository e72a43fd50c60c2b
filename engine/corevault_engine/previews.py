"""What the console shows of an image: a small picture, and the shape of its tensor network."""

from typing import Any

import numpy as np
from PIL import Image

from corevault_engine import codec, records
from corevault_engine.images import pictures
from corevault_engine.images.masks import are_photographs
from corevault_engine.results import Stored
from corevault_engine.wire import CoreShape

MODES = ("channel", "y", "x", "patch")

_FAINT = 64


def thumbnail(stored: Stored, side: int, orientation: str) -> bytes:
    """An RGB PNG that fits a square of that side."""
    pixels = records.to_pixels([stored], "rgb", orientation)[0]
    grey = stored.info.kind == "exact" and len(stored.info.shape) == 2 and "int" in stored.info.dtype
    if grey and 0 < pixels.max() < _FAINT and not are_photographs([pixels])[0]:
        pixels *= 255 // pixels.max()  # a mask's class numbers would all look black
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    return pictures.export(np.asarray(image), b"")


def core_shapes(stored: Stored) -> list[CoreShape]:
    """A train's cores in order; or a hierarchy's leaf frames, and then its transfer tensors."""
    network = codec.cores(records.split_cores(stored)[1])
    if stored.info.format == "tt":
        return [CoreShape([mode], core.shape) for mode, core in zip(MODES, network.factors, strict=True)]
    nodes = [*enumerate(network.frames), *network.transfers.items()]
    return [CoreShape(_modes(node), core.shape) for node, core in nodes]


def _modes(node: Any) -> list[str]:
    return [MODES[node]] if isinstance(node, int) else [mode for child in node for mode in _modes(child)]
