"""Screening of files, read as `put` reads them."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from corevault_engine.errors import Error
from corevault_engine.images import folders, pictures, sources
from corevault_engine.images.items import Item, Notice, Refusal
from corevault_engine.parallel import ordered_map
from corevault_engine.robustness.screening import score

DECODED_PER_FILE_BYTE = 16  # a guess, to bound the pixels in flight


class Scored(NamedTuple):
    name: str
    score: float  # NaN for an image that cannot be judged


class Attachment(NamedTuple):
    name: str


Outcome = Scored | Attachment | Refusal | Notice


def score_picture(picture: pictures.Picture) -> float:
    """Any kind of image is judged as a CNN would get it: its first frame, upright, in 8-bit RGB."""
    if picture.attachment:
        return math.nan
    if picture.photograph is not None:
        return score(picture.photograph)
    return score(pictures.read(picture.file(), mode="rgb"))


def score_files(source: Path) -> Iterator[Outcome]:
    """Every file of a folder or archive, in order and on all cores."""
    return ordered_map(_outcome, folders.walk(source), size=_bytes_in_flight)


def _outcome(found: Item | Refusal | Notice) -> Outcome:
    if not isinstance(found, Item):
        return found
    try:
        picture = pictures.examine(found.name, sources.load(found.source))
        return Attachment(found.name) if picture.attachment else Scored(found.name, score_picture(picture))
    except Error as error:
        return Refusal(found.name, error)


def _bytes_in_flight(found: Item | Refusal | Notice) -> int:
    return DECODED_PER_FILE_BYTE * sources.size_of(found.source) if isinstance(found, Item) else 0
