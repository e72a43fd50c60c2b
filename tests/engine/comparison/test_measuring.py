import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from corevault_engine.comparison.measuring import Measurement, Original, measure, summarize
from corevault_engine.comparison.methods import (
    QUALITIES,
    Method,
    format_method,
    network_method,
    standard_methods,
)
from tests.engine.comparison.samples import photograph

every = pytest.mark.parametrize(
    "method", standard_methods([40]), ids=lambda method: method.name + method.setting
)


@every
@pytest.mark.parametrize("pixels", [photograph(0), photograph(1)[..., 0].copy()], ids=["rgb", "grey"])
def test_every_method_gives_the_image_back_smaller(method, pixels):
    size, decode = method.encode(pixels)
    assert 0 < size < pixels.size
    psnr = peak_signal_noise_ratio(pixels, decode())
    assert psnr >= (40 if method.kind == "codec" else 25)
    assert measure(method, pixels).squared_error == pytest.approx(255**2 / 10 ** (psnr / 10))


@every
def test_every_method_takes_a_tiny_image(method):
    assert method.encode(photograph(0, 3, 3))[1]().shape == (3, 3, 3)


@pytest.mark.parametrize("name", ["CP", "Tucker", "HT", "TT"])
def test_a_network_takes_its_share(name):
    pixels = photograph(0, 200, 200)
    assert measure(network_method(name, 0.4), pixels).size / pixels.size == pytest.approx(0.41, abs=0.025)


def test_the_largest_error_does_not_wrap():
    black = np.zeros((200, 200), np.uint8)
    assert (
        measure(Method("format", "", "", lambda pixels: (1, lambda: ~pixels)), black).squared_error == 255**2
    )


def test_totals():
    originals = [
        Original(100, Measurement(50, predicted=seen), true) for seen, true in [(1, 1), (2, 0), (3, None)]
    ]
    results = [
        Measurement(10, 0, 1, 2, 1),
        Measurement(20, 6.5025, 1, 2, 2),
        Measurement(60, 13.005, 4, 2, 9),
    ]
    row = summarize(standard_methods()[0], results, originals)
    assert (row.bytes_per_image, row.share_of_raw, row.encode_ms, row.decode_ms) == (30, 0.3, 2000, 2000)
    assert (row.psnr, row.lowest_psnr) == pytest.approx((40, 36.9897))
    assert (row.top1, row.agreement) == (1 / 2, 2 / 3)


@pytest.mark.parametrize("quality", QUALITIES["JPEG"])
def test_jpeg_takes_noise_that_needs_over_a_byte_a_pixel(quality):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    measured = measure(format_method("JPEG", quality), noise[:, ::-1])
    assert measured.size > 300 * 300
    assert measured.squared_error < 30**2  # with its colours at half resolution, it would be far more


def test_a_format_skips_an_image_that_pillow_would_not_open():
    assert not format_method("JPEG", 90).takes(np.broadcast_to(np.uint8(0), (14_000, 14_000)))
