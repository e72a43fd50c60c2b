"""The names of images: relative paths with '/', in one Unicode spelling."""

import re
import unicodedata

from corevault_engine.errors import BadInput, TooLarge
from corevault_engine.limits import MAX_NAME_BYTES

IMAGE_SUFFIXES = frozenset(
    {"apng", "avif", "bmp", "dcm", "dicom", "gif", "heic", "heif", "j2k", "jfif", "jp2", "jpe", "jpeg"}
    | {"jpg", "mpo", "pbm", "pgm", "png", "pnm", "ppm", "tif", "tiff", "webp"}
)

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def clean_name(name: str) -> str:
    """`name` in NFC, so that macOS's decomposed accents and everyone else's name the same image."""
    name = clean_prefix(name)
    if not name:
        raise BadInput("The name is empty. Give a relative path, such as cats/1.png.")
    segments = name.split("/")
    if "" in segments or "." in segments or ".." in segments:
        raise BadInput(
            f"The name {name!r} has a leading or trailing '/', or an empty, '.' or '..' part. "
            "Give a plain relative path, such as cats/1.png."
        )
    return name


def clean_prefix(prefix: str) -> str:
    """The start of a name, which may be empty or stop anywhere."""
    if not isinstance(prefix, str):
        raise BadInput(f"A name must be a str, not {type(prefix).__name__}.")
    # Composing shrinks text at most to a third, and takes quadratic time on long runs of accents.
    if len(prefix) <= 3 * MAX_NAME_BYTES:
        prefix = unicodedata.normalize("NFC", prefix)
    if len(prefix.encode(errors="replace")) > MAX_NAME_BYTES:
        raise TooLarge(f"The name {prefix[:40]!r}... is longer than {MAX_NAME_BYTES:,} bytes. Shorten it.")
    if _UNPRINTABLE.search(prefix):
        raise BadInput(
            f"The name {prefix!r} holds a control character or bytes that are not UTF-8. Rename it."
        )
    return prefix


def printable(text: object) -> str:
    """One line, with control characters and undecodable bytes spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def excerpt(text: str) -> str:
    """`printable`, for text from a file, which may be of any length."""
    return printable(text[:MAX_NAME_BYTES])


def suffix(name: str) -> str:
    """The extension in lower case, without its dot; '' if there is none."""
    stem, _, extension = name.rpartition("/")[2].rpartition(".")
    return extension.lower() if stem else ""


def class_folder(name: str) -> str | None:
    """The name of the folder that holds `name`, which is its label unless a label file says otherwise."""
    return name.rpartition("/")[0].rpartition("/")[2] or None
