"""PGM and PPM. Pillow rescales their samples, which would renumber a mask's classes."""

import re

import numpy as np

from corevault_engine.images.formats import pillow
from corevault_engine.images.raster import Raster, check_pixels, stretch

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*+)++(\d{1,10})" * 3 + rb"\s")


def decode(file: bytes) -> Raster:
    header = _HEADER.match(file)
    if header is None:
        return pillow.decode(file, "pnm")
    kind, width, height, white = map(int, header.groups())
    check_pixels(height, width)
    if not (width and height and 0 < white < 1 << 16):
        raise ValueError("its header is out of range")
    shape = (height, width, 3) if kind in (3, 6) else (height, width)
    count, dtype = int(np.prod(shape)), np.dtype("u1" if white < 256 else "u2")
    body = file[header.end() :]
    if kind in (2, 3):
        samples = np.fromstring(body, dtype, sep=" ")
    else:
        samples = np.frombuffer(body, dtype.newbyteorder(">"), len(body) // dtype.itemsize)
    if samples.size < count:
        raise EOFError
    return Raster(
        "pnm",
        samples[:count].astype(dtype).reshape(shape),
        display=lambda frame: stretch(frame, 0, white),
        replaceable=white == 255 and samples.size == count,
    )
