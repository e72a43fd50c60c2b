"""What the services and the remote SDK send each other, beyond plain JSON.

A stream is a run of frames, and a frame is one line of JSON followed by as many bytes as it says.
"""

import io
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, StrictInt, StrictStr, TypeAdapter, with_config

from corevault_engine import errors
from corevault_engine.images.items import Pixels
from corevault_engine.results import ImageInfo, WriteResult

T = TypeVar("T")

PROBLEM = "application/problem+json"
UPLOADS = "application/vnd.corevault.uploads"
RECORDS = "application/vnd.corevault.records"
CORES = "application/vnd.corevault.cores"
NPY = "application/x-npy"

MAX_UPLOAD_LINE_BYTES = 512 << 10  # the largest name, label and metadata, however JSON escapes them
MAX_UPLOADS = 100_000  # in one request
MAX_LISTED = 1000  # names or slices in one request, and images on one page

_PROBLEM_TYPE = "urn:corevault:error:"


@dataclass(frozen=True)
class Problem:
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str

    @classmethod
    def of(cls, error: errors.Error) -> "Problem":
        name = next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return cls(_PROBLEM_TYPE + name, name, error.http_status, str(error))

    def error(self) -> errors.Error:
        kind = getattr(errors, self.type.removeprefix(_PROBLEM_TYPE), None)
        known = isinstance(kind, type) and issubclass(kind, errors.Error)
        made: errors.Error = (kind if kind and known else errors.Error)(self.detail)
        return made


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Upload:
    """The line before each file that is uploaded."""

    name: str
    size: StrictInt
    label: StrictStr | StrictInt | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    label_file: str | None = None
    array: bool = False  # the bytes are a .npy file of pixels


@dataclass(frozen=True)
class Refused:
    name: str
    problem: Problem


@dataclass(frozen=True)
class BatchResult:
    written: list[WriteResult]
    refused: list[Refused]


@dataclass(frozen=True)
class Download:
    """The line before each group of records. A stream ends with `done` or with a problem."""

    images: list[ImageInfo] = field(default_factory=list)  # their records follow, `size` bytes each
    done: bool = False
    problem: Problem | None = None


@dataclass(frozen=True)
class Page:
    images: list[ImageInfo]
    next: str | None  # pass it as `after` for the next page


@dataclass(frozen=True)
class CoreShape:
    modes: list[str]  # those of the (channel, y, x, patch) tensor that it spans
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Deleted:
    deleted: int


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: object) -> bytes:
    kind: Any = type(value)
    return _adapter(kind).dump_json(value)


def parse(kind: type[T], text: bytes | str) -> T:
    """Raises pydantic's ValidationError."""
    parsed: T = _adapter(kind).validate_json(text)  # type: ignore[arg-type]
    return parsed


def to_npy(pixels: Pixels) -> bytes:
    import numpy as np

    file = io.BytesIO()
    np.save(file, pixels, allow_pickle=False)
    return file.getvalue()


def from_npy(data: bytes) -> Pixels:
    """Unlike `np.load`, this allocates nothing on the word of the header."""
    import numpy as np
    from numpy.lib import format

    file = io.BytesIO(data)
    try:
        read_header = (
            format.read_array_header_1_0
            if format.read_magic(file) == (1, 0)
            else format.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(file)
        return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if by_column else "C")
    except Exception:  # NumPy parses the header as Python, and lets the parser's own errors through
        raise errors.BadInput("The body is not a whole .npy array of numbers.") from None
