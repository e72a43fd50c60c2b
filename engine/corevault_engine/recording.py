"""A source's record: cores where they do no harm, and otherwise its own bytes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corevault_engine.catalog.entries import Details, Kind
from corevault_engine.errors import Error
from corevault_engine.images import pictures
from corevault_engine.parallel import batches
from corevault_engine.records import BATCH_IMAGES, BATCH_PIXEL_BYTES, Pixels, join_cores
from corevault_engine.settings import DEFAULT_PSNR, MAX_PSNR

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

    return batches(map(examined, orders), pixel_bytes, BATCH_PIXEL_BYTES, BATCH_IMAGES)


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
        made = join_cores(picture.sidecar, cores)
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
