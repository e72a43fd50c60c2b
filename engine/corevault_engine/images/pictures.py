"""What an input is, for `put`; its pixels and its file again, for `get`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from corevault_engine.errors import BadInput, InvalidArgument, TooLarge
from corevault_engine.images import sidecar
from corevault_engine.images.arrays import array_file, array_format, check_array
from corevault_engine.images.decoding import decode
from corevault_engine.images.exporting import export
from corevault_engine.images.formats import png
from corevault_engine.images.formats.sniffing import sniff
from corevault_engine.images.items import Pixels
from corevault_engine.images.masks import are_photographs, is_named_as_mask
from corevault_engine.images.names import IMAGE_SUFFIXES, suffix
from corevault_engine.images.orientation import turn_back, turn_upright
from corevault_engine.images.raster import Chunk, Raster

__all__ = [
    "Picture",
    "check_view",
    "decode_source",
    "examine",
    "export",
    "find_photographs",
    "present",
    "read",
]


@dataclass(slots=True, eq=False)
class Picture:
    content: bytes | Pixels = field(repr=False)
    attachment: bool = False
    format: str = ""  # of `file()`
    shape: tuple[int, ...] = ()  # of what `read` returns; `photograph` lacks an opaque alpha channel
    dtype: str = ""
    orientation: int = 1
    photograph: Pixels | None = field(default=None, repr=False)  # upright HW or HW3 uint8, fit for cores
    sidecar: bytes = field(default=b"", repr=False)  # to keep with the cores, for `export`
    candidate: tuple[Pixels, list[Chunk]] | None = field(default=None, repr=False)  # yet to be judged

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.nbytes

    def file(self) -> bytes:
        """The source's own bytes, or a lossless file of an array."""
        return self.content if isinstance(self.content, bytes) else array_file(self.content)


def examine(name: str, content: bytes | Pixels) -> Picture:
    picture = decode_source(name, content)
    find_photographs([picture])
    return picture


def decode_source(name: str, content: bytes | Pixels) -> Picture:
    """All of the content, so that whatever is stored can be read. `find_photographs` comes next."""
    if isinstance(content, bytes):
        raster = _decode_named(name, content)
        if raster is None:
            return Picture(content, attachment=True)
    else:
        check_array(content)
        content = np.ascontiguousarray(content, content.dtype.newbyteorder("="))
        raster = Raster(array_format(content), content, replaceable=True)
    pixels = turn_upright(raster.pixels(), raster.orientation, raster.stacked)
    picture = Picture(
        content, False, raster.format, pixels.shape, _DTYPE_NAMES[pixels.dtype], raster.orientation
    )
    replaceable = raster.replaceable and not raster.colours and _extras_fit(raster)
    if replaceable and not is_named_as_mask(name) and (codable := _codable(pixels)) is not None:
        picture.candidate = codable, raster.extras
    return picture


def find_photographs(pictures: Iterable[Picture]) -> None:
    """Set `photograph` and `sidecar` where cores do no harm. One compiled call judges them all."""
    candidates = [(picture, *picture.candidate) for picture in pictures if picture.candidate]
    verdicts = are_photographs([pixels for _, pixels, _ in candidates])
    for (picture, pixels, extras), is_photograph in zip(candidates, verdicts, strict=True):
        picture.candidate = None
        if is_photograph:
            picture.photograph, picture.sidecar = pixels, sidecar.pack(extras)


_DTYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLqQefd"}  # NumPy's `name` is slow


def _decode_named(name: str, file: bytes) -> Raster | None:
    format = sniff(file)
    if format is None:
        if suffix(name) not in IMAGE_SUFFIXES:
            return None
        raise BadInput(_why_no_image(file))
    try:
        return decode(file, format)
    except BadInput as error:
        # Camera raw files start like TIFF, and a text may start like PGM.
        named_otherwise = suffix(name) not in IMAGE_SUFFIXES and (suffix(name) or format == "pnm")
        if named_otherwise and format in ("tiff", "pnm", "heic") and not isinstance(error, TooLarge):
            return None
        raise


def _why_no_image(file: bytes) -> str:
    if not file:
        return "The file is empty. Replace it with a sound copy."
    if file.startswith(b"version https://git-lfs"):
        return "The file is a Git LFS pointer, not an image. Run `git lfs pull`."
    if file[:100].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "The file is a web page, not an image. Download the image again."
    return (
        "The file is not an image in any known format. Replace it, or rename it to keep it as an attachment."
    )


def _extras_fit(raster: Raster) -> bool:
    return not raster.extras or sum(len(content) for _, content in raster.extras) < sidecar.MAX_EXTRAS_BYTES


def _codable(pixels: Pixels) -> Pixels | None:
    channels = pixels.shape[2:]
    if pixels.dtype != np.uint8 or max(pixels.shape) > png.MAX_SIDE:
        return None
    if channels in ((2,), (4,)) and pixels[..., -1].min() == 255:
        pixels = pixels[..., :3] if channels == (4,) else pixels[..., 0]
    elif channels not in ((), (3,)):
        return None
    return pixels if pixels.flags.carray else pixels.copy()


def check_view(mode: str | None, orientation: str) -> None:
    if mode not in (None, "rgb", "index"):
        raise InvalidArgument(f"The mode must be None, 'rgb' or 'index', not {mode!r}.")
    if orientation not in ("upright", "stored"):
        raise InvalidArgument(f"The orientation must be 'upright' or 'stored', not {orientation!r}.")


def read(file: bytes, *, mode: str | None = None, orientation: str = "upright") -> Pixels:
    """The pixels of an exact record. Several frames come stacked on a first axis, except for 'rgb'."""
    check_view(mode, orientation)
    file = bytes(file)
    format = sniff(file)
    raster = decode(file, format) if format else None
    if raster is None:
        raise BadInput("The file is an attachment, and has no pixels. Use `download` for its bytes.")
    pixels = raster.rgb() if mode == "rgb" else raster.samples if mode == "index" else raster.pixels()
    if orientation == "upright":
        pixels = turn_upright(pixels, raster.orientation, raster.stacked and mode != "rgb")
    return pixels if pixels.flags.carray else pixels.copy()


def present(pixels: Pixels, turned: int, *, mode: str | None = None, orientation: str = "upright") -> Pixels:
    """`read` for decoded cores, which are upright. `turned` is the EXIF orientation of their source."""
    check_view(mode, orientation)
    if orientation == "stored" and turned != 1:
        pixels = turn_back(pixels, turned).copy()
    return np.stack([pixels] * 3, axis=-1) if mode == "rgb" and pixels.ndim == 2 else pixels
