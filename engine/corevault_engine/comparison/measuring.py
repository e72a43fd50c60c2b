"""One method on one image, and the totals over many."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from corevault_engine.comparison.methods import Method, Pixels

if TYPE_CHECKING:
    from corevault_engine.inference.classifier import Classifier


@dataclass(frozen=True)
class Measurement:
    size: int
    squared_error: float = 0.0  # the mean over the image
    encode_seconds: float = math.nan
    decode_seconds: float = math.nan
    predicted: int | None = None


@dataclass(frozen=True)
class Original:
    raw_size: int
    file: Measurement
    true_class: int | None


@dataclass(frozen=True)
class Row:
    kind: str
    method: str
    setting: str
    bytes_per_image: float
    share_of_raw: float
    psnr: float  # of the images' mean squared error
    lowest_psnr: float
    encode_ms: float
    decode_ms: float
    top1: float | None  # over the images whose label is a class number
    agreement: float | None  # with the model's top-1 on the original


def measure(method: Method, pixels: Pixels, classifier: "Classifier | None" = None) -> Measurement:
    start = time.perf_counter()
    size, decode = method.encode(pixels)
    encoded = time.perf_counter()
    decoded = decode()
    end = time.perf_counter()
    difference = np.subtract(decoded, pixels, dtype=np.int16).ravel()
    squared_error = int(np.einsum("i,i", difference, difference, dtype=np.int64)) / pixels.size
    return Measurement(size, squared_error, encoded - start, end - encoded, top_class(decoded, classifier))


def top_class(pixels: Pixels, classifier: "Classifier | None") -> int | None:
    if classifier is None:
        return None
    [[best]] = classifier.classify([np.asarray(Image.fromarray(pixels).convert("RGB"))], top=1)
    return best.index


def summarize(method: Method | None, results: Sequence[Measurement], originals: Sequence[Original]) -> Row:
    """With no `method`, the row of the source files."""
    pairs = [pair for pair in zip(results, originals, strict=True) if pair[0].predicted is not None]
    agrees = [result.predicted == original.file.predicted for result, original in pairs]
    right = [
        result.predicted == original.true_class
        for result, original in pairs
        if original.true_class is not None
    ]
    return Row(
        *((method.kind, method.name, method.setting) if method else ("source", "source files", "")),
        bytes_per_image=fmean(result.size for result in results),
        share_of_raw=sum(result.size for result in results)
        / sum(original.raw_size for original in originals),
        psnr=_psnr(fmean(result.squared_error for result in results)),
        lowest_psnr=_psnr(max(result.squared_error for result in results)),
        encode_ms=1e3 * fmean(result.encode_seconds for result in results),
        decode_ms=1e3 * fmean(result.decode_seconds for result in results),
        top1=fmean(right) if right else None,
        agreement=fmean(agrees) if agrees else None,
    )


def _psnr(squared_error: float) -> float:
    return 10 * math.log10(255**2 / squared_error) if squared_error else math.inf
