"""Scores for adversarial perturbations, and the threshold that gives a chosen false-positive rate."""

import functools
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from corevault_engine.errors import InvalidArgument
from corevault_engine.robustness.arrays import Pixels, checked_pixels
from corevault_engine.robustness.patch_spectrum import MIN_SIDE, patch_spectrum
from corevault_engine.tensor.arrays import Array

Layer = tuple[Array, Array]  # weights and bias

THRESHOLD = 0.0
"""An image is flagged when its score is above this."""

DETECTOR_FILE = Path(__file__).with_name("detector.json")


def score(pixels: Pixels) -> float:
    """How much uint8 HW or HW3 pixels look attacked: higher is more suspicious. NaN under 64 pixels a side.

    Score the source: lossy coding can smooth the evidence away.
    """
    pixels = checked_pixels(pixels)
    if min(pixels.shape[:2]) < MIN_SIDE:
        return math.nan
    spectrum = patch_spectrum(pixels)
    return network_output(_networks()[len(spectrum)], spectrum)


def calibrate(clean_scores: Iterable[float], false_positive_rate: float = 0.01) -> float:
    """The lowest of the scores that a new clean image of the same kind exceeds with at most that chance.

    A new score is equally likely to take any of the n + 1 places among n others. NaN is left out.
    """
    needed = images_needed(false_positive_rate)
    scores = sorted(value for value in clean_scores if not math.isnan(value))
    if len(scores) < needed:
        raise InvalidArgument(
            f"A false-positive rate of {false_positive_rate:g} needs {needed:,} clean images of at least "
            f"{MIN_SIDE} pixels a side, and there are {len(scores):,}. Add images, or choose a higher rate."
        )
    places_above = math.floor((len(scores) + 1) * false_positive_rate + 1e-6)
    return float(scores[-min(places_above, len(scores))])


def images_needed(false_positive_rate: float) -> int:
    """The fewest clean images that can vouch for this rate."""
    if not 1e-9 <= false_positive_rate < 1:
        raise InvalidArgument(
            f"The false-positive rate is {false_positive_rate}. Choose a share between 0 and 1: 0.01 is 1%."
        )
    return max(1, math.ceil(1 / false_positive_rate - 1e-6) - 1)


def network_output(layers: Sequence[Layer], spectrum: Array) -> float:
    """With one layer, this is the logit of a logistic model."""
    *hidden, (last_weights, last_bias) = layers
    for weights, bias in hidden:
        spectrum = np.tanh(spectrum @ weights + bias)
    return float((spectrum @ last_weights + last_bias)[0])


@functools.cache
def _networks() -> dict[int, list[Layer]]:
    """The one for grey and the one for colour, by the length of the spectrum that each takes."""
    return {
        len(layers[0][0]): [(np.array(weights), np.array(bias)) for weights, bias in layers]
        for layers in json.loads(DETECTOR_FILE.read_bytes()).values()
    }
