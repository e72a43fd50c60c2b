"""Decoded cores as an image file."""

import io
from typing import Any

from PIL import Image

from corevault_engine.errors import BadInput
from corevault_engine.images.formats import png
from corevault_engine.images.formats.pillow import INFO_KEYS
from corevault_engine.images.items import Pixels
from corevault_engine.images.names import suffix
from corevault_engine.images.sidecar import unpack

_BEST_QUALITY: list[tuple[tuple[str, ...], dict[str, Any]]] = [
    (("jpg", "jpeg", "jpe", "jfif", "mpo"), {"format": "JPEG", "quality": 100, "subsampling": "4:4:4"}),
    (("webp",), {"format": "WEBP", "lossless": True, "method": 0}),
    (("avif",), {"format": "AVIF", "quality": 100, "subsampling": "4:4:4", "speed": 8}),
    (("tif", "tiff"), {"format": "TIFF"}),
    (("bmp",), {"format": "BMP"}),
    (("ppm", "pgm", "pnm"), {"format": "PPM"}),
    (("jp2",), {"format": "JPEG2000"}),
    (("gif",), {"format": "GIF"}),
]
_SETTINGS = {extension: settings for extensions, settings in _BEST_QUALITY for extension in extensions}


def export(pixels: Pixels, sidecar: bytes, name: str | None = None) -> bytes:
    """A PNG or, given `name`, the format of its extension at its best quality."""
    extras = unpack(sidecar)
    settings = _SETTINGS.get(suffix(name or ""))
    if settings is None:
        return png.encode(pixels, extras)
    keys = INFO_KEYS | {b"COM ": "comment"}
    options: dict[str, Any] = {keys[kind]: content for kind, content in extras if kind in keys}
    if "exif" in options:
        options["exif"] = b"Exif\0\0" + options["exif"]
    buffer = io.BytesIO()
    try:
        Image.fromarray(pixels).save(buffer, **settings, **options)
    except (OSError, ValueError, RuntimeError, SyntaxError) as error:
        raise BadInput(
            f"The image cannot be written as {settings['format']} ({error}). Get it without --keep-names."
        ) from error
    return buffer.getvalue()
