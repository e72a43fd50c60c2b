"""HEIC, through pi-heif."""

import io

import numpy as np

from corevault_engine.errors import needs_extra
from corevault_engine.images.formats.pillow import extras_in
from corevault_engine.images.orientation import orientation_of, turn_back
from corevault_engine.images.raster import Raster, check_pixels

with needs_extra("heif", "Reading HEIC"):
    import pi_heif


def decode(file: bytes) -> Raster:
    """The primary picture."""
    image = pi_heif.open_heif(io.BytesIO(file), convert_hdr_to_8bit=False)
    check_pixels(*image.size)
    # libheif has already turned it, as the container says. EXIF only repeats that.
    orientation = orientation_of(extras_in(image.info))
    return Raster("heic", turn_back(np.array(image), orientation), orientation=orientation)
