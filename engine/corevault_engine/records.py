"""A source file <-> its record: cores where they do no harm, and otherwise its own bytes."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corevault_engine.catalog.entries import Details, Kind
from corevault_engine.errors import BadInput, Corrupt, Error
from corevault_engine.images import pictures
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import ImageInfo, Stored
from corevault_engine.settings import DEFAULT_PSNR, MAX_PSNR

Pixels = NDArray[Any]

_PLAIN, _WITH_SIDECAR = b"\0", b"\1"  # the first byte of a record of cores
_SIDECAR_SIZE = struct.Struct("<I")
BATCH_PIXEL_BYTES, _BATCH_IMAGES = 2 << 20, 256
_SMOOTH_BYTES, _SMOOTH_EXTRA_DB = 12_000, 3.0


class Record(NamedTuple):
    details: Details
    data: bytes


class Recipe(NamedTuple):
    """How to store one source."""

    floor: float | None  # None: exact
    format: str
    screen: bool


class Order(NamedTuple):
    name: str
    content: bytes | Pixels
    digest: str
    recipe: Recipe


Examined = tuple[Order, pictures.Picture | Error]


def examine_all(orders: Iterable[Order]) -> Iterator[list[Examined]]:
    """The decoded sources, in batches that bound their memory. Small photographs are coded together."""

    def examined(order: Order) -> Examined:
        try:
            return order, pictures.decode_source(order.name, order.content)
        except Error as error:
            return order, error.without_frames()

    return batches(map(examined, orders), pixel_bytes, BATCH_PIXEL_BYTES, _BATCH_IMAGES)


def pixel_bytes(examined: Examined) -> int:
    return 0 if isinstance(examined[1], Error) else math.prod(examined[1].shape)


def make_records(batch: Sequence[Examined]) -> list[Record | Error]:
    """A record for each order, or why it is refused."""
    pictures.find_photographs(picture for _, picture in batch if not isinstance(picture, Error))
    coded = _encode(batch)
    return [
        picture if isinstance(picture, Error) else _record(order, picture, coded.get(index))
        for index, (order, picture) in enumerate(batch)
    ]


def _encode(batch: Sequence[Examined]) -> dict[int, tuple[bytes, float]]:
    groups: dict[tuple[float, str], dict[int, Pixels]] = {}
    for index, (order, picture) in enumerate(batch):
        floor, format, _ = order.recipe
        if floor is not None and not isinstance(picture, Error) and picture.photograph is not None:
            groups.setdefault((floor, format), {})[index] = picture.photograph
    coded: dict[int, tuple[bytes, float]] = {}
    for (floor, format), photographs in groups.items():
        coded |= _encode_all(photographs, floor, format)
        if floor >= DEFAULT_PSNR:  # a lower floor asks for the fewest bytes
            smooth = {at: pixels for at, pixels in photographs.items() if _is_smooth(pixels, coded[at][0])}
            coded |= _encode_all(smooth, min(floor + _SMOOTH_EXTRA_DB, MAX_PSNR), format)
    return coded


def _encode_all(photographs: dict[int, Pixels], floor: float, format: str) -> dict[int, tuple[bytes, float]]:
    from corevault_engine import codec

    return dict(zip(photographs, codec.encode_many(list(photographs.values()), floor, format), strict=True))


def _is_smooth(pixels: Pixels, cores: bytes) -> bool:
    """At one PSNR these lose most of their faint texture, and move a CNN furthest. Keeping more is cheap."""
    return len(cores) < min(pixels.size / 24, _SMOOTH_BYTES)


def _record(order: Order, picture: pictures.Picture, coded: tuple[bytes, float] | None) -> Record:
    kind: Kind = "attachment" if picture.attachment else "exact"
    format, shape, floor, reached, data = picture.format, picture.shape, None, None, b""
    if coded and picture.photograph is not None:
        cores, psnr = coded
        sidecar = picture.sidecar
        made = (_WITH_SIDECAR + _SIDECAR_SIZE.pack(len(sidecar)) + sidecar if sidecar else _PLAIN) + cores
        if len(made) < picture.size:
            kind, data, (floor, format, _) = "cores", made, order.recipe
            shape = picture.photograph.shape  # without an opaque alpha channel
            # Three decimals keep manifests small, and rounding down never claims more than is so.
            reached = max(math.floor(psnr * 1000) / 1000, floor or 0) if math.isfinite(psnr) else None
    source = picture.size, order.digest, order.recipe.screen, _score(picture) if order.recipe.screen else None
    details = Details(kind, format, shape, picture.dtype, picture.orientation, floor, reached, *source)
    return Record(details, data or picture.file())


def _score(picture: pictures.Picture) -> float | None:
    from corevault_engine.robustness.screened_files import score_picture

    score = score_picture(picture)
    return score if math.isfinite(score) else None


def compile_kernels() -> None:
    """Now, so that no request or new container waits for the compiler."""
    from corevault_engine import codec

    pixels = np.zeros((8, 8, 3), np.uint8)
    pictures.examine("", pixels)
    codec.decode(codec.encode(pixels))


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

    work = batches(stream, decoded_size, BATCH_PIXEL_BYTES, _BATCH_IMAGES)
    for done in ordered_map(decode, work, size=lambda batch: sum(map(decoded_size, batch))):
        yield from done
