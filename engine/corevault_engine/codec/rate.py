"""Find the coarsest step at which a tile keeps to its share of the image's squared error."""

import math

import numpy as np

from corevault_engine.codec.layout import LINE
from corevault_engine.codec.quantizer import LARGEST, quantize
from corevault_engine.codec.survey import (
    largest_magnitude,
    octaves_for_error,
    predicted_error,
)
from corevault_engine.codec.synthesis import synthesise_strip
from corevault_engine.codec.tiles import set_step
from corevault_engine.kernels.compiling import inline
from corevault_engine.kernels.pointers import Struct, bytes_at

_TOLERANCE = 0.008  # a search stops within this share of its error budget, 0.035 dB
_SMALL_PIXELS = 8192


@inline
def _squared_error(work: Struct, model: Struct) -> int:
    """Between the tile as the decoder will give it and the image."""
    error = 0
    for y in range(-4, work.tile_height):
        if (y + 4) & 7 == 0:
            synthesise_strip(work, model, (y + 4) >> 3)
        if y >= 0:
            line = work.strip + (((y + 4) & 7) * LINE + 4 * work.channels)
            source, line_error = bytes_at(work.origin + y * work.width * work.channels), np.int32(0)
            for i in range(work.tile_width * work.channels):
                difference = np.int32(line[i]) - np.int32(source[i])
                line_error = np.int32(line_error + difference * difference)
            error += line_error  # type: ignore[assignment]
    return error


@inline
def _search_step(
    work: Struct, model: Struct, digest: int, octaves: float, least: float, aim: float, most: float
) -> tuple[int, int]:
    """Quantize at a step whose error is at most `most`, and if possible at least `least`. Returns both.

    The search starts from a step of 2**octaves, and follows the secant of log error against log step.
    """
    rise = predicted_error(model, work.histogram, octaves + 0.1) / predicted_error(
        model, work.histogram, octaves
    )
    good, bad, attempt, last_octaves, last_miss = -1, 1 << 16, 0, 0.0, 0.0
    slope = max(10 * math.log2(rise), 0.4)
    while True:
        if octaves < -2:  # a step so fine that values could be clipped
            octaves = max(octaves, math.log2(largest_magnitude(work) / LARGEST + 1e-9))
        whole = math.floor(octaves)
        code = min(max(int((whole + 5 + 2 ** (octaves - whole)) * 4096) + 1, good + 1), bad - 1)
        if good >= 0 and (attempt >= 8 or code <= good):
            code = good
        set_step(work, digest, code)
        quantize(work, model)
        error = _squared_error(work, model)
        attempt += 1
        if error > most:
            bad = code
            if code == 0 or (attempt >= 64 and good < 0):
                return code, error
        elif error >= least * (1 - 0.03 * max(attempt - 2, 0)) or attempt >= 6 or code in (good, 0xFFFF):
            return code, error
        else:
            good = code
        octaves, miss = math.log2(work.step), math.log2((error + 0.5) / (aim + 0.5))
        if attempt > 1 and abs(octaves - last_octaves) > 0.03:
            slope = min(max((miss - last_miss) / (octaves - last_octaves), 0.4), 6.0)
        last_octaves, last_miss = octaves, miss
        caution = _TOLERANCE / 2 * ((1 << min(max(attempt - 2, 0), 8)) - 1)
        octaves -= min(max((miss + caution) / slope, -1.5), 1.5)


@inline
def quantize_tile(
    work: Struct, model: Struct, digest: int, allowed: int, budget: int, later: int, correction: float
) -> tuple[int, int]:
    """Returns the step's code and the tile's squared error.

    The image was `allowed` an error of which `budget` is left, for this tile and `later` more samples.
    One step for all tiles is best, so the share is what the histograms predict at such a step.
    """
    pixels = work.height * work.width
    octaves = octaves_for_error(model, work.remaining, (budget + 0.5) / correction)
    share = predicted_error(model, work.histogram, octaves) / predicted_error(model, work.remaining, octaves)
    share = min(share, 1.0) if later else 1.0
    # Later tiles make up for a miss, and keep enough of the budget for their finest step.
    slack, reserve = 0.1 * budget * (1 - share), 0.05 * allowed * later / (pixels * work.channels)
    most = max(min(budget * share + slack, budget - reserve), 0.0)
    tolerance = _TOLERANCE
    if pixels < _SMALL_PIXELS:
        tolerance += 1.3 / math.sqrt(pixels)  # its error jumps from one step to the next
        octaves -= 0.9 / math.sqrt(work.patches + 6)  # and its short trellis leaves more than is predicted
    aim = min(budget * share, most * (1 - tolerance / 2))
    least = min(budget * share, most) - slack - tolerance * max(budget, 0.1 * allowed)
    return _search_step(work, model, digest, octaves, least, aim, most)
