"""The header's description of the fitted cores: three colour angles, then a list of Givens rotations.

An angle is stored as the tangent of its half, so that its cosine and sine need no library function.
"""

import numpy as np

from corevault_engine.codec.layout import HT
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, f32

# Columns: brightness, red against blue, green against both.
OPPONENT = tuple(
    (np.array([[1, 1, 1], [1, 0, -2], [1, -1, 1]]) / np.sqrt([3, 2, 6])).astype(np.float32).ravel()
)
COLOUR_PAIRS = ((0, 1), (0, 2), (1, 2))
COLOUR_UNIT = f32(1 / 128)


@inline
def cosine_and_sine(tangent: float) -> tuple[float, float]:
    square = tangent * tangent
    return (f32(1) - square) / (f32(1) + square), (tangent + tangent) / (f32(1) + square)


@inline
def turn_tangent(angle: int) -> float:
    """Small angles, which strong correlations need, are spaced more finely."""
    return f32(angle * (abs(angle) + 8)) * f32(1 / 1024)


@kernel
def read_colour(work: Struct, data: Pointer) -> None:
    colour = work.colour
    for i in range(9):
        colour[i] = OPPONENT[i]
    for i in range(3):
        cosine, sine = cosine_and_sine(f32(np.int8(data[i])) * COLOUR_UNIT)
        first, second = COLOUR_PAIRS[i]
        for row in range(0, 9, 3):
            a, b = colour[row + first], colour[row + second]
            colour[row + first], colour[row + second] = a * cosine + b * sine, b * cosine - a * sine


@kernel
def read_turns(work: Struct, model: Struct, data: Pointer) -> bool:
    """Expand a count and that many bytes into the rotations of pairs of slices. False if they are corrupt."""
    candidates = model.ht if work.flags & HT else model.tt
    pairs, count, number = candidates.pairs, 0, -1
    for i in range(1, data[0] + 1):
        gap, angle = (data[i] >> 5) + 1, (data[i] & 31) - 16
        number += gap if angle else 8 * gap
        if number >= candidates.count:
            return False
        cosine, sine = cosine_and_sine(turn_tangent(angle))
        for at in range(2 * candidates.starts[number], 2 * candidates.starts[number + 1], 2):
            if angle and pairs[at + 1] < 64 * work.channels:
                work.turn_pairs[2 * count], work.turn_pairs[2 * count + 1] = pairs[at], pairs[at + 1]
                work.turn_angles[2 * count], work.turn_angles[2 * count + 1] = cosine, sine
                work.turn_sources[count] = number
                count += 1
    work.turn_count = count
    return True
