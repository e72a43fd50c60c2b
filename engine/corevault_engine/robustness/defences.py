"""The input transforms of the paper's Table 5. Each maps uint8 HW or HW3 to a new array of the same kind."""

import io
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from types import MappingProxyType

import numpy as np
from PIL import Image

from corevault_engine.errors import InvalidArgument, TooLarge, needs_extra
from corevault_engine.robustness.arrays import Pixels, checked_pixels, rounded_pixels
from corevault_engine.robustness.binned_svd import robust_tt
from corevault_engine.robustness.quilting import quilt

MAX_JPEG_SIDE = 65_500


def median(pixels: Pixels, size: int = 3) -> Pixels:
    from scipy.ndimage import median_filter

    _check_range("size", size, 1, 15, Integral)
    filtered: Pixels = median_filter(checked_pixels(pixels), size, axes=(0, 1))
    return filtered


def gaussian(pixels: Pixels, sigma: float = 1.0) -> Pixels:
    from scipy.ndimage import gaussian_filter

    _check_range("sigma", sigma, 0, 100)
    return rounded_pixels(gaussian_filter(checked_pixels(pixels), sigma, output=np.float32, axes=(0, 1)))


def non_local_means(pixels: Pixels, strength: float = 15.0) -> Pixels:
    """`strength` is the distance, in grey levels, up to which two patches count as alike."""
    with needs_extra("plots", "The non-local-means defence"):
        from skimage.restoration import denoise_nl_means
    _check_range("strength", strength, 0.1, 255)
    image = np.atleast_3d(checked_pixels(pixels)).astype(np.float32)
    smooth = denoise_nl_means(image, patch_size=5, patch_distance=4, h=strength, channel_axis=-1)
    return rounded_pixels(smooth).reshape(np.shape(pixels))


def total_variation(pixels: Pixels, weight: float = 0.04) -> Pixels:
    with needs_extra("plots", "The total-variation defence"):
        from skimage.restoration import denoise_tv_chambolle
    _check_range("weight", weight, 0.001, 10)
    image = np.atleast_3d(checked_pixels(pixels)) / np.float32(255)
    smooth = denoise_tv_chambolle(image, weight, max_num_iter=50, channel_axis=-1)
    return rounded_pixels(smooth * 255).reshape(np.shape(pixels))


def crop_rescale(pixels: Pixels, fraction: float = 0.7) -> Pixels:
    """The central `fraction` of each side, enlarged to the whole."""
    _check_range("fraction", fraction, 0.01, 1)
    image = Image.fromarray(checked_pixels(pixels))
    near, far = (1 - fraction) / 2, (1 + fraction) / 2
    box = (near * image.width, near * image.height, far * image.width, far * image.height)
    return np.array(image.resize(image.size, Image.Resampling.BILINEAR, box))


def bit_depth(pixels: Pixels, bits: int = 4) -> Pixels:
    _check_range("bits", bits, 1, 8, Integral)
    step = 255 / (2 ** int(bits) - 1)
    return rounded_pixels(np.rint(np.arange(256) / step) * step)[checked_pixels(pixels)]


def jpeg(pixels: Pixels, quality: int = 75) -> Pixels:
    from PIL.JpegImagePlugin import JpegImageFile

    _check_range("quality", quality, 1, 100, Integral)
    image = Image.fromarray(checked_pixels(pixels))
    if max(image.size) > MAX_JPEG_SIDE:
        raise TooLarge(f"JPEG holds at most {MAX_JPEG_SIDE:,} pixels a side. Choose another defence.")
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality))
    file.seek(0)
    return np.array(JpegImageFile(file))  # Image.open would take a large image of our own for a bomb


DEFENCES: Mapping[str, Callable[..., Pixels]] = MappingProxyType(
    {
        "median": median,
        "gaussian": gaussian,
        "non-local-means": non_local_means,
        "total-variation": total_variation,
        "quilting": quilt,
        "crop-rescale": crop_rescale,
        "bit-depth": bit_depth,
        "jpeg": jpeg,
        "robust-tt": robust_tt,
    }
)


def by_name(name: str) -> Callable[[Pixels], Pixels]:
    if name not in DEFENCES:
        raise InvalidArgument(f"There is no defence named {name!r}. Choose one of: {', '.join(DEFENCES)}.")
    return DEFENCES[name]


def _check_range(name: str, value: float, low: float, high: float, kind: type = Real) -> None:
    if not (isinstance(value, kind) and low <= value <= high):
        wanted = "whole number" if kind is Integral else "value"
        raise InvalidArgument(f"{name} is {value!r}. Choose a {wanted} from {low} to {high}.")
