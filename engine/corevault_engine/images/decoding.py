"""From a file's bytes to a Raster, by the decoder that its content calls for."""

import logging

import imagecodecs
from PIL import Image

from corevault_engine.errors import BadInput, Error, TooLarge
from corevault_engine.images.formats import jpeg, netpbm, pillow, png
from corevault_engine.images.names import printable
from corevault_engine.images.raster import Raster

# They log remarks, with no file name, even on sound files. Without a handler these would go to stderr.
for library in ("imagecodecs", "tifffile"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def decode(file: bytes, format: str) -> Raster | None:
    """None for a sound file of an image format that holds no image."""
    try:
        return _dispatch(file, format)
    except Error:
        raise
    except MemoryError as error:
        raise TooLarge("The image does not fit in this machine's memory. Cut it into tiles.") from error
    except Image.DecompressionBombError as error:
        raise TooLarge(f"{error} Cut it into tiles.") from error
    except Exception as error:  # on a damaged file, decoders raise errors of every type
        cause = f"cannot be decoded ({printable(str(error))[:200] or type(error).__name__})"
        if isinstance(error, EOFError) or "truncated" in cause:
            cause = "is truncated"
        raise BadInput(f"The {format.upper()} file {cause}. Replace it with a sound copy.") from error


def _dispatch(file: bytes, format: str) -> Raster | None:
    match format:
        case "jpeg":
            return jpeg.decode(file)
        case "png":
            return png.decode(file)
        case "pnm":
            return netpbm.decode(file)
        case "tiff":
            from corevault_engine.images.formats import tiff

            return tiff.decode(file)
        case "dicom":
            from corevault_engine.images.formats import dicom

            return dicom.decode(file)
        case "heic":
            from corevault_engine.images.formats import heif

            return heif.decode(file)
        case "jp2":
            pillow.open_image(
                file, format
            )  # checks the size; Pillow's own decoder would cut samples to 8 bits
            return Raster(format, imagecodecs.jpeg2k_decode(file))
        case _:
            return pillow.decode(file, format)
