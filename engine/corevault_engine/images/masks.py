"""Tells photographs from masks and drawings, which lossy cores would harm.

A photograph has to prove itself, on a sample of its 3×3 patches. In a photograph, a patch with any contrast
holds many values, and they change gradually. In a mask, a patch on a border holds a few values far apart;
and where classes are scattered pixel by pixel, neighbours are no closer than any other two pixels.
Resizing, blurring or JPEG softens a mask's borders, but leaves plateaus of one colour between them,
or at least the black of class 0, and slopes without a photograph's grain.
"""

import re
from contextlib import suppress
from typing import NamedTuple

import numba
import numpy as np

from corevault_engine.images.items import Pixels

_MIN_PATCHES, _MAX_PATCHES = 196, 1024
_RICH = 6  # distinct values among a patch's nine; four regions meet at a corner, five hardly ever
_ON_PLATEAU, _NEAR_PLATEAU = 1, 12  # distances from a flat patch's colour
_NO_COLOUR = 1 << 24
_MASK_NAME = re.compile(
    r"""
      (^|/) (mask|label|annotation|trimap|matte|depth|gt) s? /  # a folder
    | [_.\ -] (masks|labels|annotations|gt) /                    # not with_mask/, a class of faces
    | [_.-] (mask|label|labelids|seg|trimap|matte|depth|gt) \. \w+ $
    """,
    re.VERBOSE | re.IGNORECASE,
)


class _Survey(NamedTuple):
    patches: int
    flat: int  # of one value
    hard: int  # of a few values far apart
    even: int  # rows or columns of three in equal steps, as only a computed ramp has many
    rich: int  # of many values
    close: int  # rich, yet much closer together than the image's pixels are
    straightness: float  # summed over rich patches: 1 for a slope, and about 0.6 on average for noise
    values: int  # about how many distinct ones were seen
    plateaus: int  # colours of flat patches that few other patches come near
    background: int  # patches on the largest plateau
    filled: int  # patches on the others
    black: int  # patches with a centre of 0


def is_named_as_mask(name: str) -> bool:
    """Depth maps, mattes and dense masks with softened borders can be told by nothing else."""
    return bool(_MASK_NAME.search(name))


def is_photograph(pixels: Pixels) -> bool:
    """`pixels` is HW or HW3 uint8, C-contiguous. The cost does not grow with the size."""
    height, width = pixels.shape[:2]
    if height < 3 or width < 3:
        return False
    found = _Survey._make(_survey(pixels.reshape(height, width, -1)))
    busy = found.patches - found.flat
    if found.values < 24 or found.rich < max(40, 0.05 * busy):
        return False
    if found.hard > 0.4 * found.rich or found.even > 0.3 * busy:
        return False
    # A photograph may have a plain ground and clipped shadows, but no more plateaus than that.
    if found.filled > (0.2 if found.plateaus < 4 else 0.03) * (found.patches - found.background):
        return False
    # The more there is of plateaus or of black, the more grain it takes to be a photograph.
    if found.plateaus > 2 or found.black > 0.04 * found.patches:
        straightest = 0.85 if found.plateaus > 2 else 0.9 if found.black > 0.45 * found.patches else 0.975
        if found.straightness > straightest * found.rich:
            return False
    # The margin is what chance may add to the straightness of noise.
    gradual = found.straightness > 0.62 * found.rich + 0.7 * found.rich**0.5
    return gradual or found.close >= 0.3 * busy


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _survey(pixels: Pixels) -> tuple[int, int, int, int, int, int, float, int, int, int, int, int]:
    height, width, channels = pixels.shape
    places = (height - 2) * (width - 2)
    count = min(places, max(_MIN_PATCHES, min(_MAX_PATCHES, places // 9)))
    patch = np.empty(9, np.int64)
    seen = np.zeros(4093, np.bool_)
    centres, contrasts = np.empty(count, np.int64), np.empty(count, np.int64)
    colours, is_flat = np.empty(count, np.int64), np.empty(count, np.bool_)
    flat = hard = even = rich = values = black = 0
    straightness = 0.0
    for number in range(count):
        if count == places:
            top, left = divmod(number, width - 2)
        else:  # steps of the golden ratio cover the image evenly, and fall in with no grid
            top, left = number * (height - 2) // count, (number * 40503 & 0xFFFF) * (width - 2) >> 16
        for row in range(3):
            for column in range(3):
                y, x = np.uint64(top + row), np.uint64(left + column)  # unsigned, so Numba checks no sign
                value = np.int64(pixels[y, x, 0])
                if channels == 3:
                    value = value << 16 | np.int64(pixels[y, x, 1]) << 8 | np.int64(pixels[y, x, 2])
                patch[3 * row + column] = value
        distinct = 0
        for index in range(9):
            new = True
            for other in range(9):
                new &= (other >= index) | (patch[other] != patch[index])
            distinct += new
            slot = np.uint32(patch[index]) % np.uint32(4093)
            values += not seen[slot]
            seen[slot] = True
        colours[number], is_flat[number] = patch[4], distinct == 1
        black += patch[4] == 0
        if distinct == 1:
            flat += 1
            continue
        centre, contrast = patch[4], 0
        for index in range(9):
            contrast = max(contrast, _distance(patch[index], centre))
        hard += distinct <= _RICH and contrast >= 3 * distinct
        across = patch[3] + patch[5] == 2 * centre != 2 * patch[3]
        down = patch[1] + patch[7] == 2 * centre != 2 * patch[1]
        even += across or down
        if distinct >= _RICH:
            path = 0
            for index in (1, 3, 5, 7):
                path += _distance(patch[index], centre)
            straightness += (_distance(patch[3], patch[5]) + _distance(patch[1], patch[7])) / max(1, path)
            centres[rich], contrasts[rich] = centre, contrast
            rich += 1
    plateaus, background, filled = _plateaus(colours, is_flat)
    return (
        count,
        flat,
        hard,
        even,
        rich,
        _close(centres[:rich], contrasts[:rich]),
        straightness,
        values,
        plateaus,
        background,
        filled,
        black,
    )


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _plateaus(colours: Pixels, is_flat: Pixels) -> tuple[int, int, int]:
    """How many there are, the patches on the largest, and those on the others."""
    plateaus = largest = total = 0
    taken = np.zeros(len(colours), np.bool_)
    colour = _next_flat(colours, is_flat, np.int64(-1))
    while colour < _NO_COLOUR:
        on = near = 0
        for index in range(len(colours)):
            distance = _distance(colours[index], colour)
            on += (distance <= _ON_PLATEAU) & ~taken[index]
            near += distance <= _NEAR_PLATEAU
        if on >= max(2, near / 2):  # a sky is flat too, but fades into its neighbours
            plateaus, largest, total = plateaus + 1, max(largest, on), total + on
            for index in range(len(colours)):
                taken[index] |= _distance(colours[index], colour) <= _ON_PLATEAU
        colour = _next_flat(colours, is_flat, colour)
    return plateaus, largest, total - largest


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _next_flat(colours: Pixels, is_flat: Pixels, after: int) -> int:
    """Plain loops, here and below: `np.unique` and its like take seconds to compile."""
    least = _NO_COLOUR
    for index in range(len(colours)):
        least = min(least, colours[index] if is_flat[index] & (colours[index] > after) else _NO_COLOUR)
    return least


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _close(centres: Pixels, contrasts: Pixels) -> int:
    """How many patches have less than half the contrast that far-apart pixels have at their median."""
    count = len(centres)
    far = np.zeros(256, np.int64)
    for index in range(count):
        far[_distance(centres[index], centres[(index * 389 + count // 2) % count])] += 1
    median, nearer, close = 0, far[0], 0
    while nearer < count // 2:
        median += 1
        nearer += far[median]
    for contrast in contrasts:
        close += 2 * contrast < median
    return close


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _distance(first: int, second: int) -> int:
    """Between two packed pixels: the largest difference in any channel."""
    red = abs((first >> 16) - (second >> 16))
    green = abs((first >> 8 & 255) - (second >> 8 & 255))
    return max(red, green, abs((first & 255) - (second & 255)))


with suppress(RuntimeError):  # no folder can be written: compile in each process
    _survey.enable_caching()
