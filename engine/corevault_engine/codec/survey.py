"""Cheap estimates of error and size from a tile's exact core, which steer the encoder."""

import numpy as np

from corevault_engine.codec.layout import BINS
from corevault_engine.codec.vectors import convert, load, maximum, minimum, reinterpret, repeat, store, total
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, clear, f32

LOWEST_OCTAVE = -10  # of the histograms


@kernel
def count_magnitudes(work: Struct) -> None:
    """Fill `work.histogram` from a sample of the exact core, scaled to the tile's number of samples."""
    histogram, bins, stride, count = work.histogram, work.bins, 8 * (work.patches // 256 + 1), 0
    clear(histogram, 8 * BINS)
    for s in range(64 * work.channels):
        for i in range(24 * s % stride, work.patches, stride):
            value = load(work.exact + (s * work.pitch + i), 8)
            quarters = (reinterpret(value * value, np.int32) >> 22) - 4 * LOWEST_OCTAVE - 254
            store(bins, minimum(maximum(quarters, 0), BINS - 1))
            for lane in range(min(8, work.patches - i)):
                histogram[bins[lane]] += 1
                count += 1
    for b in range(BINS):
        histogram[b] *= work.tile_height * work.tile_width * work.channels / count


@kernel
def predicted_error(model: Struct, histogram: Pointer, octaves: float) -> float:
    """The squared error at a step of 2**octaves."""
    place = min(max(4 * (octaves - LOWEST_OCTAVE), 0.0), BINS - 1.0)
    errors, fraction, error = model.errors + (BINS - int(place)), place - int(place), 1e-9
    for b in range(BINS):
        error += histogram[b] * (errors[b] + fraction * (errors[b - 1] - errors[b]))
    return float(error * 4**octaves)


@kernel
def octaves_for_error(model: Struct, histogram: Pointer, error: float) -> float:
    """The log2 of the step with this predicted error."""
    octaves, reach = 2.0, 4.0
    for _ in range(12):
        octaves += reach if predicted_error(model, histogram, octaves) < error else -reach
        reach /= 2
    return octaves


@inline
def largest_magnitude(work: Struct) -> float:
    largest = f32(0)
    for s in range(64 * work.channels):
        for i in range(s * work.pitch, s * work.pitch + work.patches):
            largest = max(largest, abs(work.exact[i]))
    return float(largest)


@inline
def rough_bits(work: Struct, step: float) -> float:
    """Grows with the tile's bits: the sum of log(1 + (value / step)²), read from a float's exponent."""
    bits, gain = repeat(f32(0), 16), 1 / (step * step)
    for s in range(64 * work.channels):
        for i in range(0, work.padded if s & 63 else 0, 16):
            value = load(work.exact + (s * work.pitch + i), 16)
            bits = bits + convert(reinterpret(value * value * gain + 1, np.int32) - (127 << 23), f32)
    return float(total(bits))
