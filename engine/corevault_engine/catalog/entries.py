"""What the catalog and the packs' manifests say about images. The field order is part of the format."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Kind = Literal["cores", "exact", "attachment"]


class Details(NamedTuple):
    """What a record holds. It never changes."""

    kind: Kind
    format: str  # "tt" or "ht" for cores; otherwise the file's
    shape: tuple[int, ...]
    dtype: str
    orientation: int
    floor: float | None  # the PSNR that was asked for, for cores
    psnr: float | None  # the PSNR reached; None where nothing was lost
    source_size: int
    digest: str  # of the source, in hex
    screened: bool
    score: float | None


class Entry(NamedTuple):
    """One state of one name. Without `details` it relabels the record that was born at `born`."""

    dataset: str
    name: str
    version: int
    born: int  # the version at which the record was first written
    label: str | int | None
    metadata: Mapping[str, Any]
    label_file: str | None
    details: Details | None
    start: int = 0  # where the record lies in its pack
    length: int = 0


class Tombstone(NamedTuple):
    tag: str
    version: int


class Manifest(NamedTuple):
    entries: list[Entry]
    tombstones: list[Tombstone]

    def versions(self) -> list[int]:
        return [entry.version for entry in self.entries] + [stone.version for stone in self.tombstones]


class Image(NamedTuple):
    """A name's row in the catalog: its newest entry and its newest record, merged."""

    entry: Entry
    pack: int | None  # the number of the pack that holds the record
    label_pack: int | None  # of the one that holds the newest entry, if that is another
    row: int = 0

    @property
    def details(self) -> Details:
        assert self.entry.details, "only `recover` holds images without a record, and only for a while"
        return self.entry.details


class Pack(NamedTuple):
    number: int
    id: bytes
    key_id: str
    shard_size: int


def name_tag(vault_id: str, dataset: str, name: str) -> str:
    """The salted hash that stands for a name once its image is deleted."""
    return hashlib.sha256(f"{vault_id}/{dataset}/{name}".encode()).hexdigest()[:32]
