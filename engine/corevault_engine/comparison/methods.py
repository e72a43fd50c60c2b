"""The contenders: the codec, the image formats, and the paper's whole-image networks."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, features

from corevault_engine import codec
from corevault_engine.limits import MAX_PIXELS
from corevault_engine.settings import DEFAULT_PSNR, check_coding
from corevault_engine.tensor.cp import cp
from corevault_engine.tensor.ht import ht_svd
from corevault_engine.tensor.networks import Network, QuantizedNetwork, quantize
from corevault_engine.tensor.tt import tt_svd
from corevault_engine.tensor.tucker import tucker

Pixels = NDArray[np.uint8]  # HW or HW3
Stored = tuple[int, Callable[[], Pixels]]  # its bytes, and the function that decodes it

DEFAULT_FLOORS = (34.0, 37.0, DEFAULT_PSNR, 43.0)
QUALITIES = {"JPEG": (75, 90, 95), "WebP": (75, 90, 98), "AVIF": (50, 70, 85)}
AVIF_OPTIONS: dict[str, Any] = {"subsampling": "4:4:4", "advanced": {"tune": "psnr"}, "max_threads": 1}
LONGEST_SIDE = {"JPEG": 65_500, "WebP": 16_383, "AVIF": 16_384}
IMAGENET_SHARES = {"CP": 0.460, "Tucker": 0.335, "HT": 0.372, "TT": 0.501}  # of raw, in the paper's Table 2

# A whole-image network takes time in the cube of the image's side.
NETWORK_PIXELS = 2_100_000
CP_PIXELS = 500_000
CP_IMAGES = 10
CP_SWEEPS = 25


@dataclass(frozen=True)
class Method:
    kind: Literal["codec", "format", "network"]
    name: str
    setting: str
    encode: Callable[[Pixels], Stored]
    max_pixels: int = MAX_PIXELS
    max_side: int = MAX_PIXELS
    max_images: int | None = None

    def takes(self, pixels: Pixels) -> bool:
        height, width = map(int, pixels.shape[:2])
        return height * width <= self.max_pixels and max(height, width) <= self.max_side


def standard_methods(floors: Iterable[float] = DEFAULT_FLOORS) -> list[Method]:
    floors = sorted(set(floors))
    # HT's sizes follow TT's closely, so one floor shows it.
    nearest_default = min(floors, key=lambda floor: abs(floor - DEFAULT_PSNR))
    formats = [name for name in QUALITIES if name == "JPEG" or features.check(name.lower())]
    return [
        *(codec_method("tt", floor) for floor in floors),
        codec_method("ht", nearest_default),
        *(format_method(name, quality) for name in formats for quality in QUALITIES[name]),
        *(network_method(name, share) for name, share in IMAGENET_SHARES.items()),
    ]


def codec_method(format: str, floor: float) -> Method:
    check_coding(floor, format)

    def encode(pixels: Pixels) -> Stored:
        data = codec.encode(pixels, floor, format)
        return len(data), partial(codec.decode, data)

    return Method("codec", f"corevault {format}", f"{floor:g} dB", encode)


def format_method(name: str, quality: int) -> Method:
    """Each format set up for PSNR, with its colours at full resolution where it can keep them."""

    def encode(pixels: Pixels) -> Stored:
        data, mode = _file_bytes(pixels, name, quality), "L" if pixels.ndim == 2 else "RGB"
        return len(data), lambda: np.asarray(Image.open(io.BytesIO(data), formats=[name]).convert(mode))

    max_pixels = Image.MAX_IMAGE_PIXELS or MAX_PIXELS  # Pillow takes a larger file for a bomb
    return Method("format", name, f"quality {quality}", encode, max_pixels, LONGEST_SIDE[name])


def _file_bytes(pixels: Pixels, name: str, quality: int) -> bytes:
    if name == "JPEG":  # Pillow cannot optimize a JPEG of over a byte a pixel, as a noisy photograph's is
        rows = np.ascontiguousarray(pixels)
        return bytes(imagecodecs.jpeg8_encode(rows, quality, subsampling="444", optimize=True))
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, name, quality=quality, **(AVIF_OPTIONS if name == "AVIF" else {}))
    return file.getvalue()


def network_method(name: str, share: float) -> Method:
    """A network of the whole image with `share` as many numbers as it has, each in 8 bits."""
    decompositions: dict[str, Callable[..., Network]] = {
        "CP": partial(cp, sweeps=CP_SWEEPS),
        "Tucker": tucker,
        "HT": partial(ht_svd, tree=((0, 2), 1)),
        "TT": tt_svd,
    }
    decompose = decompositions[name]

    def encode(pixels: Pixels) -> Stored:
        tensor = np.atleast_3d(pixels).swapaxes(1, 2)  # the paper's order: rows, channels, columns
        rank_one = sum(tensor.shape) + 2
        network = quantize(decompose(tensor, size=max(rank_one, round(share * tensor.size))))
        return network.nbytes, partial(_network_pixels, network, pixels.shape)

    max_pixels, max_images = (CP_PIXELS, CP_IMAGES) if name == "CP" else (NETWORK_PIXELS, None)
    return Method(
        "network", f"paper's {name}", f"{share:g} of raw", encode, max_pixels, max_images=max_images
    )


def _network_pixels(network: QuantizedNetwork, shape: tuple[int, ...]) -> Pixels:
    rounded: Pixels = np.rint(network.to_tensor()).clip(0, 255).astype(np.uint8)
    return rounded.swapaxes(1, 2).reshape(shape)
