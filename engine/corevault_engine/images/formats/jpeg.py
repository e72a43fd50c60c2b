"""JPEG. libjpeg-turbo decodes it, but fills a truncated file with grey, so the end is checked here."""

import re
import struct

import imagecodecs

from corevault_engine.images.formats import pillow
from corevault_engine.images.orientation import orientation_of
from corevault_engine.images.raster import Chunk, Raster, check_pixels

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _APP1, _APP2, _APP13, _COMMENT = 0xDA, 0xE1, 0xE2, 0xED, 0xFE
_EXTRAS = (
    (_APP1, b"Exif\0\0", b"EXIF"),
    (_APP1, b"http://ns.adobe.com/xap/1.0/\0", b"XMP "),
    (_APP13, b"Photoshop 3.0\0", b"IPTC"),
    (_COMMENT, b"", b"COM "),
)
_PROFILE = b"ICC_PROFILE\0"
# Segments that only describe the JPEG coding or hold a thumbnail.
_DISPENSABLE = (b"JFIF\0", b"JFXX\0", b"Adobe", b"Ducky", b"AVI1")


def decode(file: bytes) -> Raster:
    segments, scan = _segments(file)
    frame = next((content for marker, content in segments if marker in _FRAME_MARKERS), b"")
    if len(frame) < 6:
        raise ValueError("its frame header is missing")
    _, height, width, channels = struct.unpack_from(">BHHB", frame)
    check_pixels(height, width)
    end = file.find(b"\xff\xd9", scan)
    if end < 0:
        raise EOFError
    if channels == 4:
        return pillow.decode(file, "jpeg")
    extras, complete = _extras(segments)
    # After the end come a phone's further pictures, depth maps and videos.
    replaceable = complete and not file[end + 2 :].strip(b"\0\xff\r\n")
    samples = imagecodecs.jpeg8_decode(file)
    return Raster("jpeg", samples, orientation=orientation_of(extras), extras=extras, replaceable=replaceable)


def _segments(file: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """The markers and contents of the segments before the first scan, and where that starts."""
    segments: list[tuple[int, bytes]] = []
    position = 2
    while match := _MARKER.search(file, position):
        marker, position = match[1][0], match.end() + max(0, int.from_bytes(match[2]) - 2)
        if marker == _SCAN:
            return segments, position
        if marker >= 0xE0 or marker in _FRAME_MARKERS:
            segments.append((marker, file[match.end() : position]))
    raise EOFError


def _extras(segments: list[tuple[int, bytes]]) -> tuple[list[Chunk], bool]:
    """What to write back on export, and whether that is everything."""
    extras: dict[bytes, bytes] = {}
    profile, complete = [], True
    for marker, content in segments:
        if marker in _FRAME_MARKERS or (marker != _COMMENT and content.startswith(_DISPENSABLE)):
            continue
        if marker == _APP2 and content.startswith(_PROFILE):
            profile.append(content[len(_PROFILE) :])  # its number, the count, and a part
            continue
        for expected, prefix, kind in _EXTRAS:
            if marker == expected and content.startswith(prefix) and kind not in extras:
                extras[kind] = content[len(prefix) :]
                break
        else:  # such as a thermal camera's raw readings
            complete = False
    if profile:
        extras[b"ICC "] = b"".join(part[2:] for part in sorted(profile))
    return list(extras.items()), complete
