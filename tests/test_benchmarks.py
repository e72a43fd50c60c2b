import numpy as np

from benchmarks import codec
from tests.samples import decoded, psnr


def test_the_jpeg_peers_take_pure_noise():
    noise = np.random.default_rng(0).integers(0, 256, (299, 299, 3), np.uint8)
    assert 40 <= psnr(noise, decoded(codec.at_floor(noise, "JPEG", 40))) < 45
    assert decoded(codec.jpeg(noise, 100, "420")).shape == noise.shape
