"""A decoded image file, and the ways to look at its samples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from corevault_engine.errors import TooLarge
from corevault_engine.images.items import Pixels
from corevault_engine.limits import MAX_PIXELS

Chunk: TypeAlias = tuple[bytes, bytes]  # a four-letter kind and its content
Conversion: TypeAlias = Callable[[Pixels], Pixels]


@dataclass(slots=True)
class Raster:
    format: str
    samples: Pixels  # as stored: HW or HWC, after an axis of frames if `stacked`
    stacked: bool = False
    orientation: int = 1
    colours: Conversion | None = None  # from samples that are not colours, such as a palette's indices
    display: Conversion | None = None  # one frame to 8 bits, where the file says how
    extras: list[Chunk] = field(default_factory=list)  # see sidecar.py
    replaceable: bool = False  # its samples and extras are all that the file holds

    def pixels(self) -> Pixels:
        return self.colours(self.samples) if self.colours else self.samples

    def rgb(self) -> Pixels:
        """The first frame as HW3 uint8."""
        frame = self.samples[0] if self.stacked else self.samples
        frame = self.colours(frame) if self.colours else frame
        if frame.ndim == 3:
            frame = frame[..., :3] if frame.shape[2] >= 3 else frame[..., 0]
        frame = (self.display or to_8_bits)(frame)
        return frame if frame.ndim == 3 else np.stack([frame] * 3, axis=-1)


def check_pixels(height: int, width: int, frames: int = 1, channels: int = 1) -> None:
    """Call before decoding. More than four channels count as further frames."""
    total = height * width * frames * max(4, channels) // 4
    if total > MAX_PIXELS:
        raise TooLarge(
            f"The image has {total / 1e6:,.0f} megapixels, and the limit is {MAX_PIXELS // 10**6}. "
            "Cut it into tiles."
        )


def look_up(table: Pixels) -> Conversion:
    return lambda indices: table.take(indices, axis=0, mode="clip")


def grey_levels(bits: int) -> Pixels:
    return np.linspace(0, 255, 1 << bits).round().astype(np.uint8)


def to_8_bits(samples: Pixels) -> Pixels:
    """Scales, and never clips."""
    if samples.dtype == np.uint8:
        return samples
    low, high = value_range(samples)
    if low >= 0 and samples.dtype.kind in "bf" and high <= 1:
        return stretch(samples, 0, 1)
    if low >= 0 and samples.dtype.kind in "iu" and high < 1 << 16:
        # Sensors put 10, 12 or 14 bits into 16, which would look black at full scale.
        bits = next(bits for bits in (8, 10, 12, 14, 16) if high < 1 << bits)
        return stretch(samples, 0, (1 << bits) - 1)
    return stretch(samples, low, high)


def value_range(samples: Pixels) -> tuple[float, float]:
    finite = samples[np.isfinite(samples)] if samples.dtype.kind == "f" else samples
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def stretch(samples: Pixels, low: float, high: float) -> Pixels:
    """`low` becomes 0 and `high` 255. NaN is black."""
    scaled: Pixels = samples.astype(np.float32 if samples.itemsize <= 2 else np.float64)
    scaled -= low
    scaled *= 255 / ((high - low) or 1)
    levels: Pixels = np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled)
    return levels.astype(np.uint8)
