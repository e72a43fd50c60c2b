"""Tells photographs from masks and drawings, which lossy cores would harm.

A photograph has to prove itself, on a sample of its 3×3 patches. In a photograph, a patch with any contrast
holds many values, and they change gradually. In a mask, a patch on a border holds a few values far apart;
and where classes are scattered pixel by pixel, neighbours are no closer than any other two pixels.
Resizing, blurring or JPEG softens a mask's borders, but leaves plateaus of one colour between them,
or at least the black of class 0, and slopes without a photograph's grain.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from corevault_engine.images.items import Pixels
from corevault_engine.kernels.compiling import entry, inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, bytes_at, clear, i64, viewer

_MIN_PATCHES, _MAX_PATCHES = 196, 1024
_MIN_VALUES = 24
_RICH = 6  # distinct values among a patch's nine; four regions meet at a corner, five hardly ever
_ON_PLATEAU, _NEAR_PLATEAU = 1, 12  # distances from a flat patch's colour
_NO_COLOUR = 1 << 24
_SLOTS = 4093
_MASK_NAME = re.compile(
    r"""
      (^|/) (mask|label|annotation|trimap|matte|depth|gt) s? /  # a folder
    | [_.\ -] (masks|labels|annotations|gt) /                    # not with_mask/, a class of faces
    | [_.-] (mask|label|labelids|seg|trimap|matte|depth|gt) \. \w+ $
    """,
    re.VERBOSE | re.IGNORECASE,
)


_SURVEY = np.dtype(
    [
        ("patches", "i8"),
        ("flat", "i8"),  # of one value
        ("hard", "i8"),  # of a few values far apart
        ("even", "i8"),  # rows or columns of three in equal steps, as only a computed ramp has many
        ("rich", "i8"),  # of many values
        ("black", "i8"),  # with a centre of 0
        ("straightness", "f8"),  # summed over rich patches: 1 for a slope, about 0.6 on average for noise
        ("values", "i8"),  # about how many distinct ones were seen, until there are enough
        ("plateaus", "i8"),  # colours of flat patches that few other patches come near
        ("background", "i8"),  # patches on the largest plateau
        ("filled", "i8"),  # patches on the others
        ("far", "i8", 256),
        ("seen", "u1", _SLOTS),
        ("taken", "u1", _MAX_PATCHES),
        # From here on, each element is written before it is read.
        ("is_flat", "u1", _MAX_PATCHES),
        ("colours", "i4", _MAX_PATCHES),
        ("centres", "i4", _MAX_PATCHES),  # of the rich patches
        ("contrasts", "i4", _MAX_PATCHES),
        ("patch", "i8", 9),
    ],
    align=True,
)
_TALLY_BYTES = dict(_SURVEY.fields or {})["is_flat"][1]
_survey_at, _numbers_at = viewer("mask_survey", _SURVEY), viewer("numbers", np.dtype(np.int64))


def is_named_as_mask(name: str) -> bool:
    """Depth maps, mattes and dense masks with softened borders can be told by nothing else."""
    return bool(_MASK_NAME.search(name))


def are_photographs(images: Sequence[Pixels]) -> list[bool]:
    """Each is HW or HW3 uint8, C-contiguous. The cost does not grow with their size."""
    if not images:
        return []
    rows = [(image.ctypes.data, *image.shape[:2], 3 if image.ndim == 3 else 1, 0) for image in images]
    jobs, survey = np.array(rows, np.int64), np.empty((), _SURVEY)
    _judge_all(survey.ctypes.data, jobs.ctypes.data, len(jobs))
    return list(map(bool, jobs[:, -1].tolist()))


@entry
def _judge_all(survey_address: int, jobs_address: int, count: int) -> None:
    found = _survey_at(survey_address)
    for number in range(count):
        job = _numbers_at(jobs_address) + 5 * number
        if job[1] >= 3 and job[2] >= 3:
            clear(bytes_at(survey_address), _TALLY_BYTES)
            _survey(found, bytes_at(job[0]), job[1], job[2], job[3])
            _find_plateaus(found)
            job[4] = _is_photograph(found)


@kernel
def _is_photograph(found: Struct) -> bool:
    busy = found.patches - found.flat
    if found.values < _MIN_VALUES or found.rich < max(40, 0.05 * busy):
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
    gradual = found.straightness > 0.62 * found.rich + 0.7 * math.sqrt(found.rich)
    return bool(gradual or _close(found) >= 0.3 * busy)


@kernel
def _survey(found: Struct, pixels: Pointer, height: int, width: int, channels: int) -> None:
    places, patch = (height - 2) * (width - 2), found.patch
    found.patches = count = min(places, max(_MIN_PATCHES, min(_MAX_PATCHES, places // 9)))
    for number in range(count):
        if count == places:
            top, left = number // (width - 2), number % (width - 2)
        else:  # steps of the golden ratio cover the image evenly, and fall in with no grid
            top, left = number * (height - 2) // count, (number * 40503 & 0xFFFF) * (width - 2) >> 16
        for row in range(3):
            for column in range(3):
                pixel = pixels + ((top + row) * width + left + column) * channels
                value = i64(pixel[0])
                if channels == 3:
                    value = value << 16 | i64(pixel[1]) << 8 | i64(pixel[2])
                patch[3 * row + column] = value
        _tally(found, number)


@inline
def _tally(found: Struct, number: int) -> None:
    patch, distinct = found.patch, 0
    for index in range(9):
        new = True
        for other in range(9):
            new &= (other >= index) | (patch[other] != patch[index])
        distinct += new
    for index in range(9 if found.values < _MIN_VALUES else 0):
        slot = np.uint32(patch[index]) % np.uint32(_SLOTS)
        found.values += found.seen[slot] == 0
        found.seen[slot] = 1
    centre, contrast = patch[4], 0
    found.colours[number], found.is_flat[number] = centre, distinct == 1
    found.black += centre == 0
    if distinct == 1:
        found.flat += 1
        return
    for index in range(9):
        contrast = max(contrast, _distance(patch[index], centre))
    found.hard += distinct <= _RICH and contrast >= 3 * distinct
    across = patch[3] + patch[5] == 2 * centre != 2 * patch[3]
    down = patch[1] + patch[7] == 2 * centre != 2 * patch[1]
    found.even += across or down
    if distinct >= _RICH:
        path = 0
        for index in range(1, 9, 2):
            path += _distance(patch[index], centre)
        found.straightness += (_distance(patch[3], patch[5]) + _distance(patch[1], patch[7])) / max(1, path)
        found.centres[found.rich], found.contrasts[found.rich] = centre, contrast
        found.rich += 1


@kernel
def _find_plateaus(found: Struct) -> None:
    colours, taken, count, total = found.colours, found.taken, found.patches, 0
    colour = _next_flat(found, i64(-1))
    while colour < _NO_COLOUR:
        on = near = 0
        for index in range(count):
            distance = _distance(i64(colours[index]), colour)
            on += (distance <= _ON_PLATEAU) & (taken[index] == 0)
            near += distance <= _NEAR_PLATEAU
        if on >= max(2, near / 2):  # a sky is flat too, but fades into its neighbours
            found.plateaus += 1
            found.background, total = max(found.background, on), total + on
            for index in range(count):
                taken[index] |= _distance(i64(colours[index]), colour) <= _ON_PLATEAU
        colour = _next_flat(found, colour)
    found.filled = total - found.background


@inline
def _next_flat(found: Struct, after: int) -> int:
    least = _NO_COLOUR
    for index in range(found.patches):
        colour = i64(found.colours[index])
        least = min(least, colour if (found.is_flat[index] != 0) & (colour > after) else _NO_COLOUR)
    return least


@kernel
def _close(found: Struct) -> int:
    """How many rich patches have less than half the contrast that far-apart pixels have at their median."""
    count, centres, far = found.rich, found.centres, found.far
    for index in range(count):
        far[_distance(i64(centres[index]), i64(centres[(index * 389 + count // 2) % count]))] += 1
    median, nearer, close = 0, far[0], 0
    while nearer < count // 2:
        median += 1
        nearer += far[median]
    for index in range(count):
        close += 2 * found.contrasts[index] < median
    return close


@inline
def _distance(first: int, second: int) -> int:
    """Between two packed pixels: the largest difference in any channel."""
    red = abs((first >> 16) - (second >> 16))
    green = abs((first >> 8 & 255) - (second >> 8 & 255))
    return max(red, green, abs((first & 255) - (second & 255)))
