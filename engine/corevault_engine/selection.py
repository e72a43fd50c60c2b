"""How readers say which images they want, and share them out."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Selection:
    dataset: str
    prefix: str = ""
    snapshot: int | None = None  # a commit number; None is the present
    attachments: bool = False  # include them
    min_score: float | None = None  # either bound leaves out the images that have no score
    max_score: float | None = None


class Part(NamedTuple):
    """The selected images that are stored together, and so are cheap to read together."""

    id: int
    images: int
    size: int  # of their records, in bytes


class Slice(NamedTuple):
    """Images `start` up to `stop` of a part, counted in storage order."""

    part: int
    start: int
    stop: int


@dataclass(frozen=True)
class Plan:
    selection: Selection  # with its snapshot fixed
    parts: list[Part]

    @property
    def images(self) -> int:
        return sum(part.images for part in self.parts)

    def slices(self) -> list[Slice]:
        return [Slice(part.id, 0, part.images) for part in self.parts]
