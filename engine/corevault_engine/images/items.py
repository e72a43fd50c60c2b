"""What a folder, an archive or a caller hands to `put`."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from corevault_engine.errors import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

Label: TypeAlias = str | int | None

if TYPE_CHECKING:
    Pixels: TypeAlias = NDArray[Any]
    Source: TypeAlias = str | PathLike[str] | bytes | bytearray | memoryview | Pixels | Image
else:  # importing this module must not load NumPy or Pillow
    Pixels = Any
    Source = str | PathLike | bytes | Any

Frozen: TypeAlias = str | bytes | Pixels  # a str is an absolute path: Path costs as much as a small read


class Item(NamedTuple):
    name: str
    source: Frozen
    label: Label = None
    metadata: Mapping[str, Any] = {}
    label_file: str | None = None  # the relative path of the metadata.csv or .jsonl that described it


class Refusal(NamedTuple):
    """An input that cannot be stored. The rest still are."""

    name: str
    error: Error


class Notice(NamedTuple):
    """Something harmless that the user should hear of."""

    message: str
