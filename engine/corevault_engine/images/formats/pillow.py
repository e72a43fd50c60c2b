"""GIF, WebP, AVIF, BMP, animated PNG and CMYK JPEG, through Pillow."""

import io
from contextlib import suppress
from functools import partial
from importlib import import_module

import numpy as np
from PIL import Image

from corevault_engine.images.items import Pixels
from corevault_engine.images.orientation import orientation_of
from corevault_engine.images.raster import Chunk, Raster, check_pixels, grey_levels, look_up

_PLUGINS = {"jp2": "Jpeg2K", "pnm": "Ppm", "webp": "WebP"}  # the others are named after their format
INFO_KEYS = {b"ICC ": "icc_profile", b"EXIF": "exif", b"XMP ": "xmp"}


class _WholeFile(io.BytesIO):
    """Makes reading past the end an error, even in a program that set Pillow's LOAD_TRUNCATED_IMAGES."""

    def read(self, size: int | None = -1, /) -> bytes:
        if self.tell() >= len(self.getvalue()):  # whatever the size: there, Pillow 13 asks for 0 bytes
            raise OSError("truncated")  # Pillow takes an EOFError for the end of the frames
        return super().read(size)


def open_image(file: bytes, format: str) -> Image.Image:
    """Reads the header only. `Image.open` would apply the host program's pixel limit in place of ours."""
    plugin = _PLUGINS.get(format, format.title())
    image: Image.Image = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(
        _WholeFile(file)
    )
    check_pixels(image.height, image.width)
    return image


def decode(file: bytes, format: str) -> Raster:
    if format == "webp" and int.from_bytes(file[4:8], "little") + 8 > len(file):
        raise EOFError
    image = open_image(file, format)
    frames = getattr(image, "n_frames", 1)
    check_pixels(image.height, image.width, frames)
    samples = _frames(image, frames) if frames > 1 else np.array(image)
    extras = extras_in(image.info)
    raster = Raster(format, samples, stacked=frames > 1, orientation=orientation_of(extras), extras=extras)
    if frames > 1:
        return raster
    raster.replaceable = format in ("bmp", "webp")
    if image.mode == "1":
        raster.samples, raster.colours = (samples.view(np.uint8) > 0).view(np.uint8), look_up(grey_levels(1))
    elif image.mode == "P" or (image.mode == "L" and "transparency" in image.info):
        raster.colours = look_up(_palette(image))
    elif image.mode == "CMYK":
        raster.colours = partial(cmyk_to_rgb, profile=image.info.get("icc_profile"))
    return raster


def extras_in(info: dict[str | tuple[int, int], object]) -> list[Chunk]:
    return [
        (kind, content.removeprefix(b"Exif\0\0"))
        for kind, key in INFO_KEYS.items()
        if isinstance(content := info.get(key), bytes) and content
    ]


def _frames(image: Image.Image, count: int) -> Pixels:
    mode = image.mode
    if mode in ("1", "P") or image.format == "GIF":  # each frame may have its own palette
        mode = "RGBA" if image.has_transparency_data else "RGB"
    first = np.asarray(image.convert(mode))
    frames = np.empty((count, *first.shape), first.dtype)
    for index in range(count):
        image.seek(index)
        frames[index] = np.asarray(image.convert(mode))
    # GIF and WebP mark what did not change as transparent, though no composed frame is.
    unused_alpha = mode == "RGBA" and image.format != "PNG" and frames[..., 3].min() == 255
    return frames[..., :3] if unused_alpha else frames


def _palette(image: Image.Image) -> Pixels:
    """The colour of each index, as Pillow would convert it."""
    ramp = image.resize((256, 1), Image.Resampling.NEAREST)
    ramp.frombytes(bytes(range(256)))
    table: Pixels = np.asarray(ramp.convert("RGBA" if image.has_transparency_data else "RGB"))[0]
    return table


def cmyk_to_rgb(inks: Pixels, profile: bytes | None) -> Pixels:
    """Through the file's own profile, where it has a usable one."""
    from PIL import ImageCms

    levels = inks[..., :4] if inks.dtype == np.uint8 else (inks[..., :4] >> 8).astype(np.uint8)
    image = Image.frombytes("CMYK", (inks.shape[-2], levels.size // 4 // inks.shape[-2]), levels.tobytes())
    converted = None
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    return np.array(converted or image.convert("RGB")).reshape(*inks.shape[:-1], 3)
