"""Pixels <-> the bytes of quantized cores. docs/codec.md has the method, docs/format-cores.md the bytes."""

from collections.abc import Sequence

import numpy as np

from corevault_engine.codec.batches import Coded, Pixels, decode_batch, encode_batch
from corevault_engine.codec.container import as_bytes
from corevault_engine.codec.model import trained_model
from corevault_engine.codec.network import cores, to_pixels
from corevault_engine.errors import BadInput, TooLarge
from corevault_engine.limits import MAX_PIXELS
from corevault_engine.settings import DEFAULT_PSNR, check_coding

__all__ = ["Coded", "Pixels", "cores", "decode", "decode_many", "encode", "encode_many", "to_pixels"]


def encode(pixels: Pixels, psnr: float = DEFAULT_PSNR, format: str = "tt") -> bytes:
    """A uint8 image, (height, width) or (height, width, 3), as cores that decode at `psnr` dB or better."""
    return encode_many([pixels], psnr, format)[0].data


def encode_many(images: Sequence[Pixels], psnr: float = DEFAULT_PSNR, format: str = "tt") -> list[Coded]:
    """`encode` for each image, with the PSNR that it reached. Faster than a call each for small images."""
    check_coding(psnr, format)
    return encode_batch([_checked(image) for image in images], psnr, format, trained_model())


def decode(data: bytes | memoryview) -> Pixels:
    """The pixels of `encode`'s bytes: the same on every machine."""
    return decode_many([data])[0]


def decode_many(datas: Sequence[bytes | memoryview]) -> list[Pixels]:
    """`decode` for each image. Faster than a call each for small images."""
    return decode_batch([as_bytes(data) for data in datas])


def _checked(image: object) -> Pixels:
    if not isinstance(image, np.ndarray):
        raise BadInput(f"The codec takes a NumPy array, not {type(image).__name__}. Use numpy.asarray.")
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)) or not image.size:
        raise BadInput(
            f"The codec cannot take a {image.dtype} array of shape {image.shape}. "
            "Pass uint8 pixels of shape (height, width) or (height, width, 3), or store the image exact."
        )
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise TooLarge(
            f"The image has {image.shape[0]:,} × {image.shape[1]:,} pixels, and the limit is {MAX_PIXELS:,}. "
            "Cut it into smaller images."
        )
    return np.ascontiguousarray(image)
