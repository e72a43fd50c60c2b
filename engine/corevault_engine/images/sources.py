"""Paths, bytes, arrays and PIL images, as callers pass them to `put`."""

import hashlib
import io
import os
import stat
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

from corevault_engine.errors import BadInput, TooLarge
from corevault_engine.images.formats.sniffing import sniff
from corevault_engine.images.items import Frozen, Pixels, Source
from corevault_engine.images.raster import check_pixels
from corevault_engine.limits import MAX_FILE_BYTES

_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"}
_ARRAY_MODES = {"L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16L", "I;16B", "I;16N"}
# Windows has a text mode, and elsewhere a pipe would wait for a writer.
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_ORIENTATION = 0x0112
_BESIDE_PIXELS = {"exif", "icc_profile", "transparency", "xmp"}


def freeze(source: Source) -> Frozen:
    """`source` in a form that stays the same whatever the caller does next."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return str(Path(source).absolute())
    if isinstance(source, np.ma.MaskedArray):
        raise BadInput("A masked array would lose its mask. Pass array.filled(value) instead.")
    if isinstance(source, np.ndarray):
        check_size(source.nbytes)
        return np.array(source, source.dtype.newbyteorder("="), order="C")
    if isinstance(source, Image.Image):
        try:
            return _freeze_image(source)
        except TooLarge:
            raise
        except (OSError, ValueError, SyntaxError, EOFError, AssertionError, AttributeError) as error:
            cause = str(error) or "its file is closed"
            raise BadInput(f"The PIL image cannot be read ({cause}). Pass its file instead.") from error
    raise BadInput(
        f"A {type(source).__name__} is not an image. Pass a path, the bytes of a file, a PIL image, "
        "or a NumPy array of height × width (× channels)."
    )


def _freeze_image(image: Image.Image) -> Frozen:
    if isinstance(image, ImageFile.ImageFile) and (file := _untouched_file(image)):
        return file
    check_pixels(image.height, image.width, getattr(image, "n_frames", 1))
    frames = _frames(image)
    first, buffer = frames[0], io.BytesIO()
    exif = (first if image.format == "TIFF" else image).getexif()  # a TIFF's own include its layout tags
    bare = not (exif or _BESIDE_PIXELS & first.info.keys())
    if len(frames) == 1 and bare and first.mode in _ARRAY_MODES:
        return freeze(np.asarray(first))
    if len(frames) == 1 and first.mode in _PNG_MODES:
        first.save(buffer, "PNG", exif=exif or b"", compress_level=1)
    else:
        tags = {_ORIENTATION: exif.get(_ORIENTATION, 1)}
        first.save(buffer, "TIFF", save_all=True, append_images=frames[1:], tiffinfo=tags, compression="raw")
    return buffer.getvalue()


def _untouched_file(image: ImageFile.ImageFile) -> bytes | None:
    """The file of an image that was opened and never loaded: Pillow would cut 16-bit colour to 8 bits."""
    if image.fp is None or image.tell() or image.decoderconfig or not image.tile:
        return None
    position = image.fp.tell()
    check_size(image.fp.seek(0, os.SEEK_END))
    image.fp.seek(0)
    file = image.fp.read()
    image.fp.seek(position)
    if not sniff(file):
        return None
    with Image.open(io.BytesIO(file)) as original:
        # PNG's own getexif would load the image.
        same_exif = Image.Image.getexif(original) == Image.Image.getexif(image)
        return file if same_exif and original.info == image.info else None


def _frames(image: Image.Image) -> list[Image.Image]:
    """Copies, in a mode that PNG or TIFF holds. Seeking would undo what was drawn on the current one."""
    position, frames = image.tell(), [image.copy()]
    if (count := getattr(image, "n_frames", 1)) > 1 and image.format != "MPO":
        current = frames.pop()
        for index in range(count):
            image.seek(index)
            frames.append(current if index == position else image.copy())
        image.seek(position)
        if all(frame.mode == "RGBA" and frame.getchannel("A").getextrema()[0] == 255 for frame in frames):
            return [frame.convert("RGB") for frame in frames]
    modes = {frame.mode for frame in frames}
    if len(modes) == 1 and modes <= _PNG_MODES | _ARRAY_MODES | {"CMYK"}:
        return frames
    return [frame.convert("RGBA" if frames[0].has_transparency_data else "RGB") for frame in frames]


def size_of(frozen: Frozen) -> int:
    """In bytes; 0 for a path that is no plain file."""
    if isinstance(frozen, str):
        try:
            status = os.stat(frozen)  # noqa: PTH116
        except (OSError, ValueError):
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else 0
    return len(frozen) if isinstance(frozen, bytes) else frozen.nbytes


def load(frozen: Frozen, size: int = 0) -> bytes | Pixels:
    """`size`, from `size_of`, spares a second look at a file."""
    size = size or size_of(frozen)
    check_size(size)
    if not isinstance(frozen, str):
        return frozen
    try:
        if size and len(content := _read(frozen, size + 1)) == size:
            return content
        status = Path(frozen).stat()  # it is empty, no plain file, or has changed since it was measured
        if stat.S_ISREG(status.st_mode):
            check_size(status.st_size)
            return Path(frozen).read_bytes()
    except TooLarge:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"The file cannot be read: {cause}. Check its path and permissions.") from error
    if stat.S_ISDIR(status.st_mode):
        raise BadInput("This is a folder, not a file. Use put_folder for it.")
    raise BadInput("This is a pipe, socket or device, not a file. Save its content to a file first.")


def _read(path: str, at_most: int) -> bytes:
    descriptor = os.open(path, _READ_BYTES)  # with half the system calls of `read_bytes`
    try:
        return os.read(descriptor, at_most)
    finally:
        os.close(descriptor)


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"It holds {size:,} bytes, and the limit is {MAX_FILE_BYTES >> 30} GiB. Split it up.")


def digest(content: bytes | Pixels) -> bytes:
    """16 bytes that identify the content. No file shares them with an array."""
    if isinstance(content, bytes):
        hasher = hashlib.sha256(b"file\0")
        hasher.update(content)
    else:
        hasher = hashlib.sha256(f"array {content.shape} {content.dtype.name}\0".encode())
        if content.dtype.kind in "biuf":  # `examine` refuses the rest
            hasher.update(np.ascontiguousarray(content, content.dtype.newbyteorder("<")).data)
    return hasher.digest()[:16]
