"""Fit the colour and spatial cores to an image, by Jacobi steps on its unfoldings.

Each step diagonalizes the 2×2 Gram matrix of two rows, so the basis turns toward the singular vectors.
Patches are weighted by the inverse of their energy, because bits grow with its logarithm: unweighted,
a few edges would choose the basis for all. A step is kept only if it saves more than it costs to store.
"""

import math

from corevault_engine.codec.layout import HT
from corevault_engine.codec.transform import turn
from corevault_engine.codec.turns import COLOUR_PAIRS, COLOUR_UNIT, OPPONENT, cosine_and_sine, turn_tangent
from corevault_engine.codec.vectors import load, repeat, total
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, bytes_at, clear, f32

_COLOUR_SAMPLES = 1024
_PRICE = 14  # of a rotation's byte, in values times their squared correlation
_CAUTION = 0.85  # turning a little short of the estimated angle gives fewer bytes
_FULL = 255 - 9  # a rotation and the gaps before it take up to 9 bytes


@kernel
def _gram(first: Pointer, second: Pointer, count: int, floor: float) -> tuple[float, float, float, float]:
    """The weighted sums of a², b² and ab, and of the weights."""
    aa = bb = ab = weights = repeat(f32(0), 8)
    for i in range(0, count, 8):
        a, b = load(first + i, 8), load(second + i, 8)
        weight = 1 / (a * a + b * b + floor)
        aa, bb, ab, weights = aa + a * a * weight, bb + b * b * weight, ab + a * b * weight, weights + weight
    return total(aa), total(bb), total(ab), total(weights)


@kernel
def turn_slices(first: Pointer, second: Pointer, count: int, cosine: float, sine: float) -> None:
    for i in range(0, count, 8):
        turn(first + i, second + i, cosine, sine)


@inline
def fit_colour(work: Struct, data: Pointer) -> None:
    """Write the three angles that turn the opponent colours to the axes of the image's fine detail."""
    pixels, sample, width = bytes_at(work.pixels), work.sample, work.width
    step = width + 1 if min(work.height, width) > 1 else 1
    room = work.height * width - step
    count = min(room >> 2 | 1, room, _COLOUR_SAMPLES)
    clear(sample, 12 * _COLOUR_SAMPLES)
    for i in range(count):
        here = pixels + 3 * int(i * 0.6180339887498949 % 1 * room)  # evenly spread, on no lattice
        red, green = f32(here[0]) - f32(here[3 * step]), f32(here[1]) - f32(here[3 * step + 1])
        blue = f32(here[2]) - f32(here[3 * step + 2])
        for c in range(3):
            sample[c * _COLOUR_SAMPLES + i] = (
                red * OPPONENT[c] + green * OPPONENT[3 + c] + blue * OPPONENT[6 + c]
            )
    for i in range(3):
        first, second = (
            sample + COLOUR_PAIRS[i][0] * _COLOUR_SAMPLES,
            sample + COLOUR_PAIRS[i][1] * _COLOUR_SAMPLES,
        )
        aa, bb, ab, _ = _gram(first, second, count, f32(400))
        angle = min(round(math.tan(math.atan2(2 * ab, aa - bb) / 4) / COLOUR_UNIT), 127)
        data[i] = angle
        cosine, sine = cosine_and_sine(f32(angle) * COLOUR_UNIT)
        turn_slices(first, second, count, cosine, sine)


@inline
def fit_turns(
    work: Struct,
    model: Struct,
    slices: Pointer,
    pitch: int,
    count: int,
    share: float,
    step: float,
    data: Pointer,
) -> None:
    """Turn `slices`, a `share` of the image's patches, in place. Write what `read_turns` reads."""
    candidates = model.ht if work.flags & HT else model.tt
    pairs, starts, size, last = candidates.pairs, candidates.starts, 0, -1
    floor, noise = f32(16 * step * step), 0.2 * step * step
    for number in range(candidates.count):
        aa = bb = ab = weights = 0.0
        values = 0
        for at in range(2 * starts[number], 2 * starts[number + 1], 2):
            if pairs[at + 1] < 64 * work.channels:
                sums = _gram(slices + pairs[at] * pitch, slices + pairs[at + 1] * pitch, count, floor)
                aa, bb, ab, weights = aa + sums[0], bb + sums[1], ab + sums[2], weights + sums[3]
                values += count
        # What lies under the quantizer's noise costs no bits, however it is correlated.
        squared_correlation = ab * ab / ((aa + noise * weights) * (bb + noise * weights) + 1e-30)
        by_chance = 1 - share  # what a sample shows and the rest of the image will not
        if values * squared_correlation - by_chance <= _PRICE * share or size > _FULL:
            continue
        tangent = math.tan(math.atan(2 * ab / (aa - bb + 1e-30)) / 4) * _CAUTION
        angle = int(math.copysign(min(math.sqrt(16 + 1024 * abs(tangent)) - 3.5, 15), tangent))
        if not angle:
            continue
        while number - last > 8:
            gap = min((number - last - 1) >> 3, 8)
            size, last = size + 1, last + 8 * gap
            data[size] = (gap - 1) << 5 | 16
        size += 1
        data[size], last = (number - last - 1) << 5 | angle + 16, number
        cosine, sine = cosine_and_sine(turn_tangent(angle))
        for at in range(2 * starts[number], 2 * starts[number + 1], 2):
            if pairs[at + 1] < 64 * work.channels:
                turn_slices(slices + pairs[at] * pitch, slices + pairs[at + 1] * pitch, count, cosine, sine)
    data[0] = size
