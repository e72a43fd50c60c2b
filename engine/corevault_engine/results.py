"""What operations return. These are plain data, the same from an embedded and a remote vault."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

MAX_NAMES_LISTED = 1000

Outcome = Literal["stored", "skipped", "relabelled", "deleted"]


@dataclass(slots=True)
class ImageInfo:
    name: str
    kind: Literal["cores", "exact", "attachment"]
    format: str  # "tt" or "ht" for cores; otherwise the file's
    shape: tuple[int, ...]  # upright
    dtype: str
    orientation: int  # the source's EXIF orientation; 1 is upright
    psnr: float | None  # in dB; None where nothing was lost
    size: int  # of the record, in bytes
    source_size: int
    label: str | int | None
    metadata: Mapping[str, Any]
    label_file: str | None  # the metadata.csv or metadata.jsonl that described it
    score: float | None  # from screening; higher is more suspicious
    version: int  # rises with every change


class Stored(NamedTuple):
    """An image as it is stored, still coded."""

    info: ImageInfo
    record: bytes


@dataclass(frozen=True, slots=True)
class WriteResult:
    name: str
    outcome: Outcome
    info: ImageInfo | None = None  # None for a deletion, and where the caller may not or cannot be told
    degraded: bool = False  # some stores lack it until `repair`
    other_label: bool = False  # the image was there already, and keeps a label or metadata that differ


@dataclass(frozen=True)
class DatasetInfo:
    name: str
    images: int
    attachments: int
    source_bytes: int
    record_bytes: int


@dataclass(frozen=True)
class StoreStatus:
    location: str
    site: str | None  # its host or disk
    problem: str | None
    missing_shards: int  # as far as the catalog knows; `verify` looks


@dataclass(frozen=True)
class Status:
    vault_id: str
    privacy: str
    needed: int
    stores: list[StoreStatus]
    can_lose: int  # how many more stores; below 0, some images cannot be read now
    can_lose_sites: int  # how many more hosts or disks, whichever they are
    writable: bool
    datasets: list[DatasetInfo]
    packs: int
    degraded_packs: int
    packs_to_erase: int
    stored_bytes: int  # on all stores together
    rotating: bool  # a key rotation has not finished


@dataclass
class Names:
    """A count of images, with the first of their names as DATASET/NAME."""

    count: int = 0
    names: list[str] = field(default_factory=list)

    def add(self, dataset: str, name: str) -> None:
        self.count += 1
        if len(self.names) < MAX_NAMES_LISTED:
            self.names.append(f"{dataset}/{name}")


@dataclass
class StoreDamage:
    location: str
    problem: str | None = None  # with the store or its marker
    missing: int = 0  # shards
    damaged: int = 0
    rebuilt: int = 0


@dataclass
class HealthReport:
    """What `verify` found, or what is left after `repair`."""

    stores: list[StoreDamage]
    packs: int = 0
    lost_packs: int = 0  # with a block that cannot be read now
    unknown_packs: int = 0  # in the stores and not in the catalog, which is therefore out of date
    at_risk: Names = field(default_factory=Names)  # readable, from fewer than all stores
    lost: Names = field(default_factory=Names)  # not readable now

    @property
    def sound(self) -> bool:
        faulty = any(store.problem or store.missing or store.damaged for store in self.stores)
        return not faulty and not self.unknown_packs


@dataclass
class CompactReport:
    written: int = 0  # packs
    retired: int = 0
    erased: int = 0
    waiting: int = 0  # retired, and kept for running readers
    left_behind: list[str] = field(default_factory=list)  # why deleted bytes may still be in a store


@dataclass
class RecoverReport:
    datasets: list[DatasetInfo]
    packs: int
    leftovers: int  # lone shards, of writes that were cut off or packs that were erased
    lost: Names  # known from a relabelling alone
    problems: list[str]  # what may have been acknowledged, and could not be read

    @property
    def complete(self) -> bool:
        return not self.problems and not self.lost.count
