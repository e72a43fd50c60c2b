"""TIFF, through tifffile, which keeps every bit of every sample."""

import io
from functools import partial

import numpy as np
import tifffile
from PIL import Image

from corevault_engine.images.formats.pillow import cmyk_to_rgb
from corevault_engine.images.items import Pixels
from corevault_engine.images.raster import Chunk, Raster, check_pixels, grey_levels, look_up, to_8_bits

_KIND = tifffile.PHOTOMETRIC
_ORIENTATION, _PROFILE, _XMP, _DESCRIPTION = 274, 34675, 700, 270
_TEXT_TAGS = {269, _DESCRIPTION, 271, 272, 305, 306, 315, 316, 33432}
# A file with any other tag, such as a GeoTIFF's position, is stored exact.
_KNOWN_TAGS = (
    {254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 282, 283, 284, 296, 297, 317}
    | {322, 323, 324, 325, 338, 339, 347, 530, 532, _ORIENTATION, _PROFILE, _XMP}
    | _TEXT_TAGS
)


def decode(file: bytes) -> Raster:
    # A TiffFile is a cycle, and would hold the bytes of a stream that stayed open.
    with io.BytesIO(file) as stream, tifffile.TiffFile(stream) as tiff:
        pages = _pages(tiff, len(file))
        first = pages[0]
        frames = [page for page in pages if _layout(page) == _layout(first)]
        count = len(frames) * first.imagedepth
        if len(pages) == 1 and (tiff.is_imagej or tiff.is_shaped):  # these may put a stack behind one page
            count = tiff.series[0].size // first.size * first.imagedepth
        check_pixels(first.imagelength, first.imagewidth, count, first.samplesperpixel)
        check_pixels(first.tilelength, first.tilewidth, first.tiledepth, first.samplesperpixel)
        if len(pages) == 1:
            planes = tiff.asarray() if count > first.imagedepth else first.asarray(maxworkers=1)
        else:
            planes = np.stack([page.asarray(maxworkers=1) for page in frames])
        if planes.dtype.kind not in "biuf" or not planes.size:
            raise ValueError(f"it holds {planes.size} samples of type {planes.dtype}")
        # Pages, separate channels, depth, rows, columns, interleaved channels.
        samples = np.moveaxis(planes.reshape(-1, *first.shaped), 1, -1)
        samples = samples.reshape(count, first.imagelength, first.imagewidth, first.samplesperpixel)
        described = tiff.shaped_metadata[0] if first.is_shaped and tiff.shaped_metadata else {}
        if first.samplesperpixel == 1 and tuple(described.get("shape", ())) != samples.shape[1:]:
            samples = samples[..., 0]
        if described.get("dtype") == "bool":
            samples = samples != 0
        raster = Raster("tiff", samples if count > 1 else samples[0], stacked=count > 1)
        orientation = first.tags.valueof(_ORIENTATION, 1)
        raster.orientation = int(orientation) if orientation in range(1, 9) else 1
        _interpret(raster, first)
        if len(pages) == count == 1 and all(tag.code in _KNOWN_TAGS for tag in first.tags):
            raster.extras = _extras(first)
            plain = first.photometric in (_KIND.MINISBLACK, _KIND.RGB) or first.compression == 7
            # Bands beside a grey one are measurements, not colours.
            raster.replaceable = plain and (first.photometric != _KIND.MINISBLACK or samples.ndim == 3)
        return raster


def _pages(tiff: tifffile.TiffFile, size: int) -> list[tifffile.TiffPage]:
    """tifffile logs and carries on where a file is cut short, so that is checked here."""
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise EOFError
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if (
        int.from_bytes(
            tiff.filehandle.read(tiff.tiff.offsetsize), "little" if tiff.byteorder == "<" else "big"
        )
        >= size
    ):
        raise EOFError
    for page in pages:
        places = zip(page.dataoffsets, page.databytecounts, strict=False)
        if not page.dataoffsets or any(start + length > size for start, length in places):
            raise EOFError
    return pages


def _layout(page: tifffile.TiffPage) -> tuple[object, ...]:
    return page.shaped, page.dtype, page.photometric


def _interpret(raster: Raster, page: tifffile.TiffPage) -> None:
    inverted = page.photometric == _KIND.MINISWHITE
    if raster.samples.dtype == bool and not page.is_shaped:  # tifffile wrote the others from bool arrays
        raster.samples = raster.samples.astype(np.uint8)
    if page.photometric == _KIND.PALETTE and page.colormap is not None:
        table = page.colormap.T
        raster.colours = look_up((table >> 8 if table.max() > 255 else table).astype(np.uint8))
    elif page.photometric == _KIND.SEPARATED and page.samplesperpixel >= 4:
        raster.colours = partial(cmyk_to_rgb, profile=page.iccprofile)
    elif page.photometric == _KIND.YCBCR and page.compression not in (6, 7):  # JPEG's decoder converts
        raster.colours = _ycbcr_to_rgb
    elif raster.samples.dtype == np.uint8 and isinstance(page.bitspersample, int) and page.bitspersample < 8:
        raster.colours = look_up(grey_levels(page.bitspersample)[:: -1 if inverted else 1])
    elif inverted:
        raster.display = lambda frame: 255 - to_8_bits(frame)


def _ycbcr_to_rgb(samples: Pixels) -> Pixels:
    image = Image.frombytes("YCbCr", (samples.size // 3, 1), to_8_bits(samples).tobytes())
    return np.array(image.convert("RGB")).reshape(samples.shape)


def _extras(page: tifffile.TiffPage) -> list[Chunk]:
    exif = Image.Exif()
    for code in sorted(_TEXT_TAGS):
        text = page.tags.valueof(code)
        if text and isinstance(text, str) and text not in (page.shaped_description, "tifffile.py"):
            exif[code] = text.encode()
    found = {
        b"ICC ": page.iccprofile,
        b"XMP ": page.tags.valueof(_XMP),
        b"EXIF": exif.tobytes().removeprefix(b"Exif\0\0") if exif else None,
    }
    return [(kind, content) for kind, content in found.items() if isinstance(content, bytes)]


def encode(array: Pixels) -> bytes:
    """Any array of numbers, HW or HWC."""
    channels = array.shape[2] if array.ndim == 3 else 1
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        array.view(np.uint8) if array.dtype == bool else array,  # tifffile garbles bits in several channels
        metadata={"dtype": array.dtype.name},
        photometric="rgb" if channels in (3, 4) else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        compression="zlib",
        compressionargs={"level": 1},
    )
    return buffer.getvalue()
