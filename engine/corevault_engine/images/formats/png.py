"""PNG. libpng decodes the samples; the chunks around them are read and written here."""

import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial

import imagecodecs
import numpy as np

from corevault_engine.errors import TooLarge
from corevault_engine.images.formats import pillow
from corevault_engine.images.items import Pixels
from corevault_engine.images.orientation import orientation_of
from corevault_engine.images.raster import Chunk, Raster, check_pixels, grey_levels, look_up
from corevault_engine.images.sidecar import MAX_EXTRAS_BYTES

MAX_SIDE = 1_000_000  # libpng takes no more

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEADER_END = 33
_GREY, _PALETTE = 0, 3
_XMP = b"XML:com.adobe.xmp\0"
_HEX_EXIF = (b"Raw profile type exif\0", b"Raw profile type APP1\0")  # as ImageMagick writes it
# These describe how the samples were stored, and say nothing true of decoded cores.
_NOT_CARRIED = {b"PLTE", b"tRNS", b"sBIT", b"bKGD", b"hIST", b"sPLT", b"iDOT"}


def decode(file: bytes) -> Raster:
    image_data, chunks, end = _split(file)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", file, 16)
    check_pixels(height, width)
    if file[8:_HEADER_END] != _chunk(b"IHDR", file[16:29]):
        raise ValueError("its header fails its checksum")
    if max(height, width) > MAX_SIDE:
        raise TooLarge(f"A PNG can have {MAX_SIDE:,} pixels on a side. Save this one as a TIFF.")
    bare = _HEADER_END + sum(map(len, image_data)) == len(file) - len(_END) and file.endswith(_END)
    if bare and bits >= 8 and colour_type != _PALETTE:  # nothing to take out, so no copy is needed
        return Raster("png", _samples(file), replaceable=True)
    found = dict(chunks)
    extras, complete = _extras(chunks)
    if b"acTL" in found and int.from_bytes(found[b"acTL"][:4]) > 1:
        return pillow.decode(file, "png")
    header = file[:_HEADER_END]
    if colour_type == _PALETTE:  # read as grey, which leaves the indices alone
        header = _SIGNATURE + _chunk(b"IHDR", file[16:25] + bytes([_GREY]) + file[26:29])
    # Without the other chunks, libpng neither converts the samples nor warns about profiles.
    samples = _samples(b"".join([header, *image_data, _END]))
    raster = Raster("png", samples, orientation=orientation_of(extras), extras=extras)
    raster.replaceable = complete and end == len(file)
    if bits < 8:
        samples //= 255 // ((1 << bits) - 1)
    key = found.get(b"tRNS", b"")
    if colour_type == _PALETTE:
        if b"PLTE" not in found:
            raise ValueError("its palette is missing")
        raster.colours = look_up(_palette(found[b"PLTE"], key))
    elif len(key) == {0: 2, 2: 6}.get(colour_type):
        raster.colours = partial(_with_colour_key, key=np.frombuffer(key, ">u2"), bits=bits)
    elif bits < 8:
        raster.colours = look_up(grey_levels(bits))
    return raster


def _samples(file: bytes) -> Pixels:
    try:
        samples: Pixels = imagecodecs.png_decode(file)
    except (imagecodecs.PngError, UnicodeDecodeError):  # libpng's message can arrive as stray bytes
        raise ValueError("its image data is damaged") from None
    return samples


def _split(file: bytes) -> tuple[list[memoryview], list[Chunk], int]:
    """The IDAT chunks whole, the contents of the others after the header, and where the image ends."""
    view = memoryview(file)
    image_data: list[memoryview] = []
    chunks: list[Chunk] = []
    start = _HEADER_END
    while start + 12 <= len(file):
        length, kind = struct.unpack_from(">I4s", file, start)
        end = start + 12 + length
        if kind == b"IEND":
            return image_data, chunks, end
        if not kind.isalpha():
            raise ValueError("its chunks are out of step")
        if kind == b"IDAT":
            image_data.append(view[start:end])
        elif kind != b"fdAT":
            chunks.append((kind, file[start + 8 : end - 4]))
            if kind == b"PLTE" and end <= len(file) and file[start:end] != _chunk(*chunks[-1]):
                raise ValueError("its palette fails its checksum")
        start = end
    raise EOFError


def _extras(chunks: list[Chunk]) -> tuple[list[Chunk], bool]:
    """What to write back on export, and whether that is everything."""
    extras, complete, room = [], True, MAX_EXTRAS_BYTES
    for kind, content in chunks:
        try:
            if kind not in _NOT_CARRIED and room > 0:
                extras.append(_extra(kind, content))
                room -= 8 + len(extras[-1][1])
        except (zlib.error, ValueError, IndexError):
            complete = False
    return extras, complete and room > 0


def _extra(kind: bytes, content: bytes) -> Chunk:
    if kind == b"iCCP":
        if len(content) > MAX_EXTRAS_BYTES:
            raise ValueError("the profile is too large to carry")
        return b"ICC ", _profile(content)
    if kind == b"eXIf":
        return b"EXIF", content.removeprefix(b"Exif\0\0")
    if kind == b"iTXt" and content.startswith(_XMP):
        text = content[len(_XMP) + 2 :].split(b"\0", 2)[2]
        return b"XMP ", _inflate(text) if content[len(_XMP)] else text
    if kind in (b"tEXt", b"zTXt") and content.startswith(_HEX_EXIF):
        text = content.partition(b"\0")[2]
        digits = (_inflate(text[1:]) if kind == b"zTXt" else text).split(b"\n", 3)[3]
        return b"EXIF", bytes.fromhex(digits.decode()).removeprefix(b"Exif\0\0")
    if kind[:1].isupper() or kind in (b"acTL", b"fcTL"):
        raise ValueError("the chunk cannot be copied to another file")
    return kind, content


@lru_cache(maxsize=8)  # the images of a dataset tend to share one
def _profile(content: bytes) -> bytes:
    return _inflate(content.partition(b"\0")[2][1:])


def _inflate(compressed: bytes) -> bytes:
    return zlib.decompressobj().decompress(compressed, MAX_EXTRAS_BYTES)


def _palette(colours: bytes, alphas: bytes) -> Pixels:
    table = np.frombuffer(colours[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if not alphas:
        return table
    return np.column_stack([table, np.frombuffer(alphas[:256].ljust(256, b"\xff"), np.uint8)])


def _with_colour_key(samples: Pixels, key: Pixels, bits: int) -> Pixels:
    opaque = (np.atleast_3d(samples) != key).any(axis=2)
    alpha = opaque.astype(samples.dtype) * np.iinfo(samples.dtype).max
    return np.dstack([grey_levels(bits)[samples] if bits < 8 else samples, alpha])


def encode(pixels: Pixels, extras: list[Chunk]) -> bytes:
    """uint8 or uint16 pixels with up to four channels, favouring speed."""
    settings = imagecodecs.PNG
    file = bytes(
        imagecodecs.png_encode(
            np.ascontiguousarray(pixels), level=1, strategy=settings.STRATEGY.RLE, filter=settings.FILTER.SUB
        )
    )
    if not extras:
        return file
    return b"".join([file[:_HEADER_END], *_written(extras), memoryview(file)[_HEADER_END:]])


def _written(extras: list[Chunk]) -> Iterator[bytes]:
    for kind, content in extras:
        if kind == b"ICC ":
            yield _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(content, 1))
        elif kind == b"EXIF":
            yield _chunk(b"eXIf", content)
        elif kind == b"XMP ":
            yield _chunk(b"iTXt", _XMP + b"\0\0\0\0" + content)
        elif kind == b"COM ":
            yield _chunk(b"tEXt", b"Comment\0" + content.replace(b"\0", b""))
        elif kind == b"IPTC":
            text = f"\n8bim\n{len(content):8}\n{content.hex()}\n".encode()
            yield _chunk(b"zTXt", b"Raw profile type 8bim\0\0" + zlib.compress(text, 1))
        else:
            yield _chunk(kind, content)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)
