"""EXIF orientation: reading it, resetting it, and turning pixels by it."""

import re
import struct
from collections.abc import Iterable

import numpy as np

from corevault_engine.images.items import Pixels
from corevault_engine.images.raster import Chunk

_TAG, _SHORT, _LONG = 0x0112, 3, 4
_IN_XMP = re.compile(rb"""(tiff:Orientation(?:=["']|>))([1-8])""")


def turn_upright(pixels: Pixels, orientation: int, rows: int = 0) -> Pixels:
    """A view of stored pixels as they are meant to be seen. `rows` is the axis of the rows."""
    if orientation >= 5:
        pixels = pixels.swapaxes(rows, rows + 1)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, rows)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, rows + 1)
    return pixels


def turn_back(pixels: Pixels, orientation: int) -> Pixels:
    return turn_upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def orientation_of(extras: Iterable[Chunk]) -> int:
    """From EXIF or, as Pillow has it, from XMP where EXIF is silent."""
    found = dict(extras)
    if b"EXIF" in found and (place := _locate(found[b"EXIF"])):
        value: int = struct.unpack_from(place[0], found[b"EXIF"], place[1])[0]
        return value if 1 <= value <= 8 else 1
    match = _IN_XMP.search(found.get(b"XMP ", b""))
    return int(match[2]) if match else 1


def reset_orientation(kind: bytes, content: bytes) -> bytes:
    """The extra as it must be beside upright pixels. Only the value changes, so makers' notes survive."""
    if kind == b"XMP ":
        return _IN_XMP.sub(rb"\g<1>1", content)
    if kind == b"EXIF" and (place := _locate(content)):
        patched = bytearray(content)
        struct.pack_into(place[0], patched, place[1], 1)
        return bytes(patched)
    return content


def _locate(exif: bytes) -> tuple[str, int] | None:
    """The struct format and the offset of the orientation's value."""
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind, _, _ = struct.unpack_from(order + "HHII", exif, entry)
            if tag == _TAG and kind in (_SHORT, _LONG):
                return order + ("H" if kind == _SHORT else "I"), entry + 8
    except struct.error:  # broken EXIF is common, and no reason to refuse the pixels
        pass
    return None
