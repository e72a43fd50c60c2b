import math

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import curve_fit
from skimage import data

from corevault.robustness import plot_spectra, profile, slope
from corevault_engine.errors import BadInput, InvalidArgument, Unavailable
from tests.engine.robustness.samples import matrix_with, perturbed

PHOTO = data.astronaut()[::4, ::3]


@pytest.mark.parametrize("decay", [-0.02, -0.072, -0.4])
@pytest.mark.parametrize("side", [9, 28, 120])
def test_recovers_a_known_decay(decay, side):
    matrix = matrix_with(np.exp(decay * np.arange(side)), side, side + 5)
    assert slope(matrix) == pytest.approx(decay, abs=1e-5)


def test_averages_the_two_steps_of_tt_svd_on_rows_channels_columns():
    tensor = PHOTO.transpose(0, 2, 1).astype(float)
    _, first, vt = np.linalg.svd(tensor.reshape(len(tensor), -1), full_matrices=False)
    second = np.linalg.svdvals((first[:, None] * vt).reshape(-1, tensor.shape[2]))
    decays = [
        curve_fit(lambda k, a, b: a * np.exp(b * k), np.arange(21), values[4:25], (values[4], -0.1))[0][1]
        for values in (first, second)
    ]
    assert slope(PHOTO) == pytest.approx(np.mean(decays), abs=1e-5)


def test_ignores_scale_and_how_grey_is_stored():
    grey = PHOTO[..., 1]
    for same in (
        grey[..., None],
        np.dstack([grey] * 3),
        grey * 1e300,
        grey * 1e-300,
        grey.astype("u2") * 257,
    ):
        assert slope(same) == pytest.approx(slope(grey))


def test_roughness_flattens_it():
    assert slope(perturbed(PHOTO, 40)) > slope(PHOTO) + 0.005


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((64, 64, 3), np.uint8),
        np.full((64, 64), 200, np.uint8),
        np.add.outer(np.arange(100), np.arange(100)),
        data.checkerboard(),
        PHOTO[:8],
        PHOTO[:, :8],
        PHOTO[:1, :1],
        matrix_with(np.ones(8), 90, 90).astype(np.float32),
    ],
)
def test_too_few_singular_values_give_nan(pixels):
    assert math.isnan(slope(pixels))


@pytest.mark.parametrize(
    "pixels", [np.zeros(9), np.zeros((0, 9)), np.full((30, 30), np.nan), "a.png", [[1, 2], [3]]]
)
def test_refuses_what_is_no_image(pixels):
    with pytest.raises(BadInput):
        slope(pixels)


def test_a_profile_leaves_out_images_with_no_slope():
    images = [PHOTO, PHOTO[:32, :32], data.camera()[::4, ::4]]
    found = profile(iter([*images, np.zeros((40, 40))]))
    slopes = [slope(image) for image in images]
    assert (found.count, found.skipped) == (3, 1)
    assert (found.mean, found.deviation) == pytest.approx((np.mean(slopes), np.std(slopes)))
    assert found.spectrum[0] == pytest.approx(1)
    assert (np.diff(found.spectrum) < 0).all()


def test_plots_any_name_as_text(tmp_path):
    plot_spectra({r"_a $\nonsense$": profile([PHOTO]), "empty": profile([])}, tmp_path / "spectra.png")
    with Image.open(tmp_path / "spectra.png") as plot:
        assert (np.asarray(plot.convert("RGB")) == (0x1F, 0x77, 0xB4)).all(axis=2).sum() > 300  # the line


def test_an_empty_profile_has_no_slope_and_no_plot(tmp_path):
    assert math.isnan(profile([]).mean)
    with pytest.raises(InvalidArgument, match="nothing to plot"):
        plot_spectra({"empty": profile([])}, tmp_path / "spectra.png")


def test_a_plot_that_cannot_be_written_says_why(tmp_path):
    profiles = {"photo": profile([PHOTO])}
    with pytest.raises(InvalidArgument, match="suffix"):
        plot_spectra(profiles, tmp_path / "spectra.txt")
    with pytest.raises(Unavailable, match="missing"):
        plot_spectra(profiles, tmp_path / "missing" / "spectra.png")
