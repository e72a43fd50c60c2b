"""Scalar quantizers to 8 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corevault_engine.errors import BadInput
from corevault_engine.tensor.arrays import Array, real_array

LEVELS = 256
LLOYD_ROUNDS = 100


@dataclass(frozen=True)
class Quantized:
    """`levels[codes]` stands for the array. Even levels are stored as their two ends."""

    codes: NDArray[np.uint8]
    table: NDArray[np.float32]
    uniform: bool

    @property
    def levels(self) -> Array:
        table = self.table.astype(np.float64)
        return np.linspace(table[0], table[1], LEVELS) if self.uniform else table

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.table.nbytes

    def to_array(self) -> Array:
        return self.levels.take(self.codes)


def quantize_uniform(values: ArrayLike) -> Quantized:
    """256 even levels from the least value to the greatest. No value moves by more than half a step."""
    array = _in_table_range(values)
    extremes, outwards = np.array([array.min(), array.max()]), np.array([-np.inf, np.inf], np.float32)
    ends = extremes.astype(np.float32)
    # Rounded inwards, the ends would clip values whose range is narrow beside their size.
    np.nextafter(ends, outwards, out=ends, where=(extremes - ends) * [-1, 1] > 0)
    step = (float(ends[1]) - float(ends[0])) / (LEVELS - 1) or 1
    codes = np.rint((array - float(ends[0])) / step).clip(0, LEVELS - 1)
    return Quantized(codes.astype(np.uint8), ends, uniform=True)


def quantize_lloyd(values: ArrayLike) -> Quantized:
    """Up to 256 levels, each the mean of the values nearest to it: for cores with a few huge entries."""
    array = _in_table_range(values)
    ordered = np.sort(array, axis=None)
    levels = _starting_levels(np.unique(ordered))
    for _ in range(LLOYD_ROUNDS):
        starts = np.unique(np.append(0, np.searchsorted(ordered, _midpoints(levels))))
        starts = starts[starts < len(ordered)]
        means = np.add.reduceat(ordered, starts) / np.diff(starts, append=len(ordered))
        if np.array_equal(means, levels):
            break
        levels = means
    table = levels.astype(np.float32)
    codes = np.searchsorted(_midpoints(table.astype(np.float64)), array, side="right")
    return Quantized(np.asarray(codes, np.uint8), table, uniform=False)


def _starting_levels(distinct: Array) -> Array:
    """Lloyd's rounds are slow to move levels, so start near the optimum: a density of p^(1/3)."""
    if len(distinct) <= LEVELS:
        return distinct
    weights = np.diff(distinct) ** (2 / 3)
    for _ in range(8):  # an empty stretch, however long, earns one level
        weights = weights.clip(max=weights.sum() / (LEVELS - 1))
    reach = np.concatenate([[0], np.cumsum(weights)])
    nearest = np.searchsorted(_midpoints(reach), np.linspace(0, reach[-1], LEVELS))
    return distinct[np.unique(nearest)]


def _midpoints(levels: Array) -> Array:
    return (levels[1:] + levels[:-1]) / 2


def _in_table_range(values: ArrayLike) -> Array:
    array = real_array(values, "The array")
    peak, limits = np.abs(array).max(), np.finfo(np.float32)
    if peak and not float(limits.tiny) <= peak <= float(limits.max):
        raise BadInput(f"Levels are stored as float32, which cannot hold {peak:g}. Scale the array first.")
    return array
