import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from skimage import data

from corevault.robustness import DEFENCES, THRESHOLD, calibrate, score
from corevault_engine.errors import BadInput, InvalidArgument
from tests.engine.robustness.samples import NOT_PIXELS, perturbed, photographs


@pytest.mark.parametrize("pixels", [*photographs(), data.camera(), data.moon()])
def test_passes_a_photograph_and_flags_its_perturbed_copy(pixels):
    assert score(pixels) < THRESHOLD < score(perturbed(pixels))
    assert score(DEFENCES["jpeg"](pixels)) < THRESHOLD


@pytest.mark.parametrize("pixels", photographs())
def test_flags_strong_perturbations_and_white_ones(pixels):
    signs = np.random.default_rng(0).choice([-8, 8], pixels.shape)
    assert score(np.clip(pixels + signs, 0, 255).astype(np.uint8)) > THRESHOLD
    assert min(score(perturbed(pixels, radius)) for radius in (16, 32, 64)) > THRESHOLD


def test_flags_an_attack_on_only_the_square_that_a_classifier_crops():
    pixels = data.coffee().copy()
    pixels[25:375, 125:475] = perturbed(pixels[25:375, 125:475])
    assert score(pixels) > THRESHOLD


@pytest.mark.parametrize(
    "pixels",
    [
        *(np.full((64, 64, 3), level, np.uint8) for level in (0, 128, 255, (200, 30, 30))),
        data.colorwheel(),
        data.checkerboard(),
        data.logo()[..., :3],
        data.text(),
    ],
)
def test_passes_blank_images_and_drawings(pixels):
    assert score(pixels) < THRESHOLD


def test_grey_scores_the_same_however_it_is_stored():
    grey = data.camera()
    assert score(np.dstack([grey] * 3)) == score(grey) == score(np.asfortranarray(grey))


@pytest.mark.parametrize("shape", [(1, 1), (32, 32, 3), (63, 500), (500, 63, 3)])
def test_a_small_image_is_not_judged(shape):
    assert math.isnan(score(np.zeros(shape, np.uint8)))


@pytest.mark.parametrize("array", NOT_PIXELS)
def test_refuses_what_is_not_8_bit_grey_or_rgb(array):
    with pytest.raises(BadInput, match="uint8"):
        score(array)


def test_a_large_image_is_sampled_and_not_copied():
    large = np.tile(perturbed(data.chelsea()), (13, 9, 1))
    tracemalloc.start()
    try:
        assert score(large) > THRESHOLD
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 5
    finally:
        tracemalloc.stop()


def test_threads_get_the_same_scores():
    images = photographs() * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, images)) == pytest.approx([score(pixels) for pixels in images], abs=1e-3)


def test_scoring_loads_no_heavy_library():
    program = (
        "import sys, numpy, corevault.robustness as r; r.score(numpy.zeros((64, 64), 'u1'));"
        "print({'scipy', 'skimage', 'numba', 'tensorly', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("count", "rate", "flagged"), [(99, 0.01, 0), (198, 0.01, 0), (199, 0.01, 1), (99, 0.29, 28), (1, 0.9, 0)]
)
def test_calibration_counts_the_places_above_the_threshold(count, rate, flagged):
    assert calibrate([math.nan, *reversed(range(count))], rate) == count - 1 - flagged


def test_calibration_holds_for_new_images():
    rng = np.random.default_rng(0)
    rates = [1 - calibrate(rng.uniform(size=39), 0.05) for _ in range(2000)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.003)


def test_calibration_refuses_too_few_images():
    with pytest.raises(InvalidArgument, match=r"needs 99 clean images.*there are 98"):
        calibrate([*range(98), math.nan], 0.01)


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, math.nan, 1e-320])
def test_calibration_refuses_what_is_no_rate(rate):
    with pytest.raises(InvalidArgument, match="between 0 and 1"):
        calibrate(range(1000), rate)
