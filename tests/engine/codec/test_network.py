import numpy as np
import pytest
from scipy.fft import dct
from skimage import data as samples
from tensorly.tt_tensor import TTTensor

from corevault import codec
from corevault_engine.codec.layout import LAPPED
from corevault_engine.errors import BadInput
from corevault_engine.settings import FORMATS
from corevault_engine.tensor.ht import HTTensor
from tests.samples import decoded, encoded

IMAGES = {
    "colour": samples.chelsea(),
    "grey": samples.camera()[:203, :301],
    "six tiles": np.tile(samples.coffee(), (2, 2, 1))[:530, :1030],
    "jpeg": decoded(encoded(samples.chelsea(), "JPEG", quality=70)),
    "small": samples.astronaut()[100:132, 200:229],
    "one pixel": np.uint8([[[128, 128, 128]]]),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", IMAGES)
def test_the_factors_contract_to_the_decoded_pixels(name, format):
    data = codec.encode(IMAGES[name], format=format)
    factors = codec.cores(data)
    assert isinstance(factors, {"tt": TTTensor, "ht": HTTensor}[format])
    difference = codec.to_pixels(factors.to_tensor(), data).astype(int) - codec.decode(data)
    assert abs(difference).max() <= 1
    assert np.mean(difference != 0) < 0.001


def test_the_filter_is_off_for_what_was_once_a_jpeg():
    assert codec.encode(IMAGES["colour"])[1] & LAPPED
    assert not codec.encode(IMAGES["jpeg"])[1] & LAPPED


def turned_image():
    """Patches whose true bases, along y and along x, are the DCT turned between frequencies 1 and 2."""
    basis = dct(np.eye(8), norm="ortho", axis=0).T
    basis[:, 1:3] = basis[:, 1:3] @ [[np.cos(0.3), -np.sin(0.3)], [np.sin(0.3), np.cos(0.3)]]
    spread = np.array([1, 6, 1.5, 1, 1, 1, 1, 1])
    core = np.random.default_rng(0).normal(size=(40, 40, 8, 8)) * np.outer(spread, spread) * 4
    return np.uint8((128 + np.einsum("yu,xv,rcuv->rycx", basis, basis, core)).clip(0, 255)).reshape(
        320, 320
    ), basis


def alignment(columns, vector):
    return (abs(vector @ columns) / np.linalg.norm(columns, axis=0).clip(1e-9)).max()


@pytest.mark.parametrize("format", FORMATS)
def test_the_spatial_cores_turn_toward_the_singular_vectors(format):
    image, basis = turned_image()
    factors = codec.cores(codec.encode(image, format=format))
    down, across = factors.frames[1:3] if format == "ht" else (factors[1][0], factors[2][1])
    assert alignment(dct(np.eye(8), norm="ortho", axis=0).T, basis[:, 1]) < 0.96
    assert min(alignment(down, basis[:, 1]), alignment(across, basis[:, 1])) > 0.99


@pytest.mark.parametrize("tint", [(1, 0.5, 0.1), (0, 0, 1), (1, -1, 0.3)])
def test_the_colour_core_finds_the_tint(tint):
    image = np.uint8(128 + (samples.camera()[..., None] / 2 - 64) * tint)
    assert alignment(codec.cores(codec.encode(image))[0][0, :, :1], tint / np.linalg.norm(tint)) > 0.999


def test_a_lower_floor_truncates_the_ranks():
    ranks = [codec.cores(codec.encode(IMAGES["colour"], floor)).rank for floor in (25, 40, 55)]
    assert ranks[0][3] < ranks[1][3] < ranks[2][3] <= 192
    assert ranks[0][2] < 24


def test_a_tensor_of_another_shape_is_refused():
    with pytest.raises(BadInput, match="shape"):
        codec.to_pixels(np.zeros((3, 8, 8, 2)), codec.encode(IMAGES["small"]))
