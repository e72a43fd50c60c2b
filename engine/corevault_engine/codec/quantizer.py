"""A tile's exact last core to integers. Slices that do not pay are dropped, which truncates the last rank."""

import math

import numpy as np

from corevault_engine.codec.contexts import coder_for, drop, expect, predict_means, remember, set_levels
from corevault_engine.codec.layout import MEAN_TABLES, PADDING, QUIET, SCALE, SMALL_PATCHES
from corevault_engine.codec.trellis import search
from corevault_engine.codec.vectors import (
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    repeat,
    select,
    store,
    total,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, clear, f32

LARGEST = 32000  # values are clipped to this many steps
# The error, in steps², that a slice must save to be kept: for each value, for itself and for each patch.
_VALUE_PRICE, _SLICE_PRICE, _PATCH_PRICE = 2.0, 1.0, 0.004
_DEAD_ZONE = 21  # sixteenths of a step under which the trellis mostly gives zero


@inline
def _split(work: Struct, exact: Pointer) -> float:
    """Fill `wholes` (complemented if negative) and `cells`. Returns the error that coding would save."""
    wholes, cells, gain, worth = work.wholes, work.cells, f32(1) / work.step, repeat(f32(0), 16)
    for i in range(0, work.padded, 16):
        value = load(exact + i, 16) * gain
        size = minimum(maximum(value, 0 - value), LARGEST)
        sixteenths = convert(size * 16, np.int32)
        store(wholes + i, sixteenths >> 4 ^ 0 - convert(value < 0, np.int32))
        store(cells + i, minimum(sixteenths, sixteenths & 63 | 64))
        worth = worth + maximum(size * size - _VALUE_PRICE, 0)
    return float(total(worth))


@inline
def _level_shift(work: Struct, values: Pointer, dead_zone: int) -> int:
    """Quarter octaves between a slice's actual and expected magnitudes, weighted toward quiet patches."""
    actual = predicted = repeat(f32(0.5), 16)
    for i in range(0, work.padded, 16):
        expected, value = convert(load(work.expected + i, 16), f32) * (1 / SCALE), load(values + i, 16)
        size = minimum(maximum(value, 0 - value - (dead_zone > 0)), 127)
        size = select(
            convert(load(work.cells + i, 16), np.int16) < dead_zone, np.int16(0), size * 2 + (dead_zone > 0)
        )
        weight = 1 / (expected + 2)
        actual, predicted = actual + weight * convert(size, f32) * 0.5, predicted + weight * expected
    return max(-48, min(12, round(4 * math.log2(total(actual) / total(predicted)))))


@inline
def _hides_value(work: Struct) -> bool:
    """Whether skipping the quiet groups would lose a value that is worth its bits."""
    hidden = False
    for i in range(0, work.padded, 16):
        levels = load(work.levels + i, 16)
        quiet = mask_bits((levels < QUIET) | (levels == PADDING)) == 0xFFFF
        hidden |= quiet & (mask_bits(load(work.cells + i, 16) > 3 * 16) != 0)
    return hidden


@inline
def _round_means(work: Struct, s: int) -> None:
    """Means are rounded plainly and coded as differences from their prediction."""
    at, gain = s * work.pitch, f32(1) / work.step
    core, symbols = work.core + at, work.symbols + at
    for i in range(0, work.padded, 16):
        value = minimum(maximum(load(work.exact + (at + i), 16) * gain, -LARGEST), LARGEST)
        store(core + i, convert(value + select(value < 0, repeat(f32(-0.5), 16), 0.5), np.int32))
    clear(symbols, 2 * work.padded)
    predict_means(work, core, core, symbols, -1)


@kernel
def quantize(work: Struct, model: Struct) -> None:
    """Fill the core, the modes, and the symbols with their tables, at `work.step`."""
    coder = coder_for(work, model)
    for s in range(64 * work.channels):
        at, means = s * work.pitch, s & 63 == 0
        if means:
            _round_means(work, s)
        elif _split(work, work.exact + at) <= _SLICE_PRICE + _PATCH_PRICE * work.patches:
            drop(work, s)
            continue
        expect(work, coder, s)
        mode = 0
        if work.patches >= SMALL_PATCHES:
            mode = 2 * _level_shift(
                work, work.symbols + at if means else work.wholes, 0 if means else _DEAD_ZONE
            )
            mode += not means
        set_levels(work, s, mode)
        if mode & 1 and _hides_value(work):
            set_levels(work, s, mode - 1)
        if means:
            for i in range(0, work.padded, 16):
                store(work.tables + (at + i), load(work.levels + i, 16) + MEAN_TABLES)
        else:
            search(work, coder, s)
        remember(work, s, (work.symbols if means else work.core) + at)
