"""The report's two pictures: what contraction makes of bare cores, and of stored bytes."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from corevault_engine.audit.reassembly import PAPER_TRAIN, Core, contract

SHOWN = 4


def of_cores(trains: Sequence[Sequence[Core]]) -> str:
    return _strip([contract(PAPER_TRAIN, cores) for cores in trains[:SHOWN]])


def of_bytes(data: bytes, like: Sequence[Sequence[Core]]) -> str:
    """`data` cut into cores of the same shapes, and contracted at full contrast."""
    values, images = np.frombuffer(data, np.uint8).astype(np.float32) - np.float32(127.5), []
    for train in like[:SHOWN]:
        *parts, values = np.split(values, np.cumsum([core.size for core in train]))
        image = contract(PAPER_TRAIN, [part.reshape(c.shape) for part, c in zip(parts, train, strict=True)])
        images.append(127.5 + 50 * image / image.std())
    return _strip(images)


def _strip(images: Sequence[Core]) -> str:
    """Side by side, as a PNG in base64."""
    pixels = np.concatenate(images, axis=2).transpose(1, 2, 0).round().clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
