"""What a file holds beside its pixels, kept with the cores and written back on export.

A sidecar is empty, or a raw deflate stream (with the preset dictionary below) of chunks: four letters,
a 32-bit big-endian length, and the content. The kinds are 'ICC ' (a profile), 'EXIF' (from its TIFF
header on), 'XMP ', 'COM ' (a comment), 'IPTC' (a JPEG's APP13 segment), and PNG's ancillary
chunks under their own names.
"""

import struct
import zlib
from functools import lru_cache

from corevault_engine.errors import Corrupt
from corevault_engine.images.orientation import reset_orientation
from corevault_engine.images.raster import Chunk

MAX_EXTRAS_BYTES = 1 << 20  # a file with more is stored exact


def _srgb_curve() -> bytes:
    """Two thirds of the commonest ICC profile, which deflate cannot shrink by itself."""
    steps = (step / 1023 for step in range(1024))
    linear = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in steps)
    return struct.pack(">1024H", *(round(65535 * value) for value in linear))


_DICTIONARY = _srgb_curve()


def pack(extras: list[Chunk]) -> bytes:
    if not extras:
        return b""
    plain = b"".join(kind + len(body).to_bytes(4) + reset_orientation(kind, body) for kind, body in extras)
    return _deflate(plain)


@lru_cache(maxsize=8)  # the images of a dataset tend to share one profile
def _deflate(plain: bytes) -> bytes:
    compressor = zlib.compressobj(wbits=-15, zdict=_DICTIONARY)
    return compressor.compress(plain) + compressor.flush()


def unpack(sidecar: bytes) -> list[Chunk]:
    if not sidecar:
        return []
    try:
        plain = zlib.decompressobj(wbits=-15, zdict=_DICTIONARY).decompress(sidecar, 2 * MAX_EXTRAS_BYTES)
    except zlib.error as error:
        raise Corrupt("An image's profile and EXIF data are damaged. Run `corevault verify`.") from error
    extras, start = [], 0
    while start < len(plain):
        end = start + 8 + int.from_bytes(plain[start + 4 : start + 8])
        extras.append((plain[start : start + 4], plain[start + 8 : end]))
        start = end
    return extras
