"""Pixels <-> the bytes of quantized cores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corevault_engine.codec import prototype
from corevault_engine.errors import BadInput, Corrupt, TooLarge
from corevault_engine.limits import MAX_PIXELS
from corevault_engine.settings import DEFAULT_PSNR, check_coding

Pixels = NDArray[np.uint8]


class Coded(NamedTuple):
    data: bytes
    psnr: float


def encode_many(images: Sequence[Pixels], psnr: float = DEFAULT_PSNR, format: str = "tt") -> list[Coded]:
    check_coding(psnr, format)
    coded = []
    for image in images:
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
            raise BadInput("Pass a uint8 array of shape (height, width) or (height, width, 3).")
        if image.ndim < 2 or not image.size:
            raise BadInput("Pass an image of at least one pixel.")
        if image.shape[0] * image.shape[1] > MAX_PIXELS:
            raise TooLarge(f"The limit is {MAX_PIXELS:,} pixels.")
        data = prototype.encode(np.array(image, order="C"), psnr)
        error = np.mean((decode(data).astype(np.int32) - image) ** 2)
        coded.append(Coded(data, float(10 * np.log10(255**2 / error)) if error else float("inf")))
    return coded


def encode(pixels: Pixels, psnr: float = DEFAULT_PSNR, format: str = "tt") -> bytes:
    return encode_many([pixels], psnr, format)[0].data


def decode(data: bytes | memoryview) -> Pixels:
    try:
        return prototype.decode(bytes(data))
    except ValueError as error:
        raise Corrupt(f"These bytes are not coded cores: {error}.") from error


def decode_many(datas: Sequence[bytes | memoryview]) -> list[Pixels]:
    return [decode(data) for data in datas]


def cores(data: bytes | memoryview) -> Any:
    return prototype.cores(bytes(data))
