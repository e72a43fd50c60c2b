"""Arrays as images."""

from corevault_engine.errors import BadInput
from corevault_engine.images.formats import png
from corevault_engine.images.items import Pixels
from corevault_engine.images.raster import check_pixels


def check_array(array: Pixels) -> None:
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise BadInput(f"An array of {array.dtype} is not an image. Pass integers, floats or bools.")
    if array.ndim not in (2, 3) or not array.size:
        raise BadInput(
            f"An array of shape {array.shape} is not an image. Pass height × width (× channels), "
            "and put the images of a batch one by one."
        )
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        raise BadInput(
            f"An array of shape {array.shape} seems to have its channels first. "
            "Pass numpy.moveaxis(array, 0, -1), which is height × width × channels."
        )
    check_pixels(array.shape[0], array.shape[1], channels=array.shape[2] if array.ndim == 3 else 1)


def array_format(array: Pixels) -> str:
    """The format that gives back its shape, dtype and values."""
    fits_png = array.dtype.name in ("uint8", "uint16") and array.shape[2:] in ((), (2,), (3,), (4,))
    return "png" if fits_png and max(array.shape) <= png.MAX_SIDE else "tiff"


def array_file(array: Pixels) -> bytes:
    if array_format(array) == "png":
        return png.encode(array, [])
    from corevault_engine.images.formats import tiff

    return tiff.encode(array)
