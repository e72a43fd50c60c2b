import sys

import numpy as np
import pytest
from skimage import data

from corevault.robustness import DEFENCES, slope
from corevault_engine.errors import BadInput, InvalidArgument, MissingExtra, TooLarge
from corevault_engine.robustness.defences import by_name
from tests.engine.robustness.samples import NOT_PIXELS

PHOTO = data.stereo_motorcycle()[0][150:270, 300:450]  # not among the photographs that quilting draws on
FILTERS = ["median", "gaussian", "non-local-means", "total-variation", "quilting"]


def distance(first, second):
    return np.sqrt(np.mean((first.astype(float) - second) ** 2))


@pytest.mark.parametrize("name", DEFENCES)
@pytest.mark.parametrize("source", [PHOTO, PHOTO[..., 0]], ids=["colour", "grey"])
def test_gives_a_new_and_similar_image_every_time_the_same(name, source):
    pixels = source.copy()
    pixels.flags.writeable = False
    defended = by_name(name)(pixels)
    assert (defended.shape, defended.dtype, defended.flags.writeable) == (pixels.shape, np.uint8, True)
    assert (
        0 < distance(defended, pixels) < distance(pixels[::-1], pixels) / (1 if name == "crop-rescale" else 4)
    )
    assert np.array_equal(defended, by_name(name)(source))


@pytest.mark.parametrize("name", DEFENCES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (1, 9), (9, 1, 3), (3, 3), (10, 7, 3)])
@pytest.mark.parametrize("level", [0, 119, 255])
def test_a_flat_image_of_any_shape_stays_as_it_is(name, shape, level):
    pixels = np.full(shape, level, np.uint8)
    assert np.array_equal(DEFENCES[name](pixels), pixels)


@pytest.mark.parametrize("name", [*FILTERS, "crop-rescale"])
def test_smoothing_steepens_the_slope(name):
    assert slope(DEFENCES[name](PHOTO)) < slope(PHOTO) - 0.001


@pytest.mark.parametrize("name", FILTERS)
def test_filters_weaken_noise_and_keep_the_channels_apart(name):
    colour = np.full((48, 48, 3), (40, 120, 220), np.uint8)
    noisy = (colour + np.random.default_rng(0).integers(-8, 9, colour.shape)).astype(np.uint8)
    assert distance(DEFENCES[name](noisy), colour) < 0.6 * distance(noisy, colour)


def test_bit_depth_rounds_to_even_steps():
    ramp = np.arange(256, dtype=np.uint8)[None]
    reduced = DEFENCES["bit-depth"](ramp, bits=2)
    assert np.unique(reduced).tolist() == [0, 85, 170, 255]
    assert np.abs(reduced.astype(int) - ramp).max() == 42


def test_crop_rescale_shows_only_the_centre():
    framed = np.pad(np.full((32, 32), 99, np.uint8), 4)
    assert (DEFENCES["crop-rescale"](framed) == 99).all()


@pytest.mark.parametrize("name", DEFENCES)
def test_refuses_what_is_not_8_bit_grey_or_rgb(name):
    for array in NOT_PIXELS:
        with pytest.raises(BadInput, match="uint8"):
            DEFENCES[name](array)


def test_errors_say_what_to_choose(monkeypatch):
    with pytest.raises(InvalidArgument, match=", ".join(DEFENCES)):
        by_name("blur")
    with pytest.raises(InvalidArgument, match="from 1 to 8"):
        DEFENCES["bit-depth"](PHOTO, bits=0)
    with pytest.raises(TooLarge, match="65,500"):
        DEFENCES["jpeg"](np.zeros((1, 70_000), np.uint8))
    monkeypatch.setitem(sys.modules, "skimage.restoration", None)
    with pytest.raises(MissingExtra, match="plots"):
        DEFENCES["total-variation"](PHOTO)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("median", "size", 2.5),
        ("bit-depth", "bits", 2.5),
        ("jpeg", "quality", 50.5),
        ("gaussian", "sigma", "1"),
    ],
)
def test_an_option_of_the_wrong_kind_is_refused(name, option, value):
    with pytest.raises(InvalidArgument, match=option):
        DEFENCES[name](PHOTO, **{option: value})


def test_eight_bits_change_nothing_even_as_a_numpy_byte():
    assert np.array_equal(DEFENCES["bit-depth"](PHOTO, bits=np.int8(8)), PHOTO)
