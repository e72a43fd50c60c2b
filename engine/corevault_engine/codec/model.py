"""The trained tables, expanded into the form that the kernels read."""

import math
import mmap
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corevault_engine.codec.layout import MODEL, TABLES

Array = NDArray[Any]

TABLES_FILE = Path(__file__).with_name("tables.npz")
DCT = np.cos(np.pi * np.outer(np.arange(8), np.arange(8) + 0.5) / 8) / np.sqrt([8] + [4] * 7)[:, None]
# What the fast DCT leaves out, for each frequency.
FAST_GAINS = np.array([1 / math.sqrt(8)] + [math.cos(math.pi * k / 16) / 2 for k in range(1, 8)])
MEAN_STEPS = 2  # a patch's mean is quantized with this multiple of the step


@cache
def trained_tables() -> dict[str, Array]:
    with np.load(TABLES_FILE) as stored:
        return dict(stored)


@cache
def trained_model() -> Array:
    return build_model(trained_tables())


def untouched_bytes(size: int) -> Array:
    """Zeros that start on a cache line. Their pages take memory only once they are written."""
    room = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # NumPy would ask for huge pages
    return np.frombuffer(room, np.uint8)


def aligned_record(layout: np.dtype[np.void]) -> Array:
    return untouched_bytes(layout.itemsize).view(layout).reshape(())


def build_model(tables: Mapping[str, Array]) -> Array:
    model = aligned_record(MODEL)
    for name in ("filters", "gains", "errors"):
        model[name] = tables[name]
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    model["expansions"], model["popcounts"] = bits.cumsum(1) - bits, bits.sum(1)
    for size in ("small", "large"):
        coder = model[size]
        for name in ("parents", "weights", "costs"):
            coder[name] = tables[f"{size}_{name}"]
        frequencies = tables[f"{size}_frequencies"].astype(np.int64)
        starts = frequencies.cumsum(1) - frequencies
        coder["spans"] = np.arange(256) << 24 | starts << 12 | frequencies
        symbols = np.arange(frequencies.size).astype(np.uint8)
        coder["slots"] = np.repeat(symbols, frequencies.ravel()).reshape(TABLES, -1)
    for format in ("tt", "ht"):
        candidates, starts, pairs = model[format], tables[f"{format}_starts"], tables[f"{format}_pairs"]
        candidates["count"] = len(starts) - 1
        candidates["starts"][: len(starts)], candidates["pairs"][: len(pairs)] = starts, pairs
    return model
