"""A record's bytes, and the pixels or the file that they give back."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corevault_engine.errors import BadInput, Corrupt
from corevault_engine.images import pictures
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import ImageInfo, Stored

Pixels = NDArray[Any]

_PLAIN, _WITH_SIDECAR = b"\0", b"\1"  # the first byte of a record of cores
_SIDECAR_SIZE = struct.Struct("<I")
BATCH_PIXEL_BYTES, BATCH_IMAGES = 2 << 20, 256


def join_cores(sidecar: bytes, cores: bytes) -> bytes:
    return (_WITH_SIDECAR + _SIDECAR_SIZE.pack(len(sidecar)) + sidecar if sidecar else _PLAIN) + cores


def split_cores(stored: Stored) -> tuple[bytes, bytes]:
    """The sidecar (colour profile and EXIF), and the codec's bytes."""
    info, record = stored
    if info.kind != "cores":
        raise BadInput(
            f"{info.name!r} is stored as its own bytes, so it has no cores. Use `get` or `download`."
        )
    if record.startswith(_PLAIN):
        return b"", record[1:]
    start = 1 + _SIDECAR_SIZE.size
    if not record.startswith(_WITH_SIDECAR) or len(record) < start:
        raise Corrupt(f"The record of {info.name!r} is damaged.")
    stop = start + _SIDECAR_SIZE.unpack_from(record, 1)[0]
    return record[start:stop], record[stop:]


def to_pixels(batch: Sequence[Stored], mode: str | None = None, orientation: str = "upright") -> list[Pixels]:
    decoded: Iterator[NDArray[np.uint8]] = iter(())
    if coded := [split_cores(stored)[1] for stored in batch if stored.info.kind == "cores"]:
        from corevault_engine import codec

        decoded = iter(codec.decode_many(coded))

    def pixels(info: ImageInfo, record: bytes) -> Pixels:
        if info.kind == "cores":
            return pictures.present(next(decoded), info.orientation, mode=mode, orientation=orientation)
        if info.kind == "attachment":
            raise BadInput(f"{info.name!r} is not an image. `download` returns its bytes.")
        return pictures.read(record, mode=mode, orientation=orientation)

    return [pixels(*stored) for stored in batch]


def to_file(stored: Stored, name: str | None = None) -> bytes:
    """An exact record's own bytes. Cores become a PNG, or a file of the format that `name` ends in."""
    if stored.info.kind != "cores":
        return stored.record
    return pictures.export(to_pixels([stored])[0], split_cores(stored)[0], name)


def decoded_size(stored: Stored) -> int:
    return math.prod(stored.info.shape) + len(stored.record)


def decode_stream(
    stream: Iterable[Stored], mode: str | None = None, orientation: str = "upright"
) -> Iterator[tuple[ImageInfo, Pixels]]:
    """In order, on every core."""

    def decode(batch: list[Stored]) -> list[tuple[ImageInfo, Pixels]]:
        return list(zip((info for info, _ in batch), to_pixels(batch, mode, orientation), strict=True))

    work = batches(stream, decoded_size, BATCH_PIXEL_BYTES, BATCH_IMAGES)
    for done in ordered_map(decode, work, size=lambda batch: sum(map(decoded_size, batch))):
        yield from done
