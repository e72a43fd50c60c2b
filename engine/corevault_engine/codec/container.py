"""The start of an image's bytes: the version, the flags and the shape."""

import struct
from typing import NamedTuple

from corevault_engine.codec.layout import COLOUR, TILE, WIDE
from corevault_engine.errors import BadInput, Corrupt, NewerFormat
from corevault_engine.limits import MAX_PIXELS

VERSION = 1
_NARROW, _WIDE = struct.Struct("<BBBB"), struct.Struct("<BBII")
_SMALLEST_TILE = 6  # bytes


class Header(NamedTuple):
    flags: int
    height: int
    width: int
    size: int  # in bytes

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width, 3) if self.flags & COLOUR else (self.height, self.width)


def corrupt(reason: str) -> Corrupt:
    return Corrupt(f"These bytes are not an image's cores: {reason}. Read them again from a good copy.")


def write_header(flags: int, height: int, width: int) -> bytes:
    if height > 256 or width > 256:
        return _WIDE.pack(VERSION, flags | WIDE, height - 1, width - 1)
    return _NARROW.pack(VERSION, flags, height - 1, width - 1)


def read_header(data: bytes) -> Header:
    if data and data[0] > VERSION:
        raise NewerFormat(
            f"These cores are in format {data[0]}, and this release reads up to {VERSION}. "
            "Upgrade corevault, or check that these are the bytes that `encode` returned."
        )
    if len(data) < _WIDE.size:
        raise corrupt("they are cut short")
    fields = _WIDE if data[1] & WIDE else _NARROW
    version, flags, height, width = fields.unpack_from(data)
    if version != VERSION or flags >= 2 * WIDE or (height + 1) * (width + 1) > MAX_PIXELS:
        raise corrupt("the header is damaged")
    if len(data) < _SMALLEST_TILE * (height // TILE + 1) * (width // TILE + 1):
        raise corrupt("they are too few for the image's shape")
    return Header(flags & ~WIDE, height + 1, width + 1, fields.size)


def as_bytes(data: object) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise BadInput(f"Coded cores are bytes, not {type(data).__name__}. Pass what encode returned.")
    return bytes(data)
