"""What `Vault` and `Dataset` ask of an embedded or a remote vault. Names come clean; records go coded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from corevault_engine.access import NewToken, TokenInfo
from corevault_engine.audit.report import AuditReport
from corevault_engine.images.items import Item, Label, Refusal
from corevault_engine.results import (
    CompactReport,
    DatasetInfo,
    HealthReport,
    ImageInfo,
    Status,
    Stored,
    WriteResult,
)
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.settings import PutOptions


class Backend(Protocol):
    """Safe to share between threads, to use after a fork, and to pickle."""

    location: str

    def put(self, dataset: str, item: Item, options: PutOptions) -> WriteResult: ...

    def put_many(
        self, dataset: str, items: Iterable[Item], options: PutOptions
    ) -> Iterator[WriteResult | Refusal]: ...

    def relabel(self, dataset: str, name: str, label: Label) -> WriteResult: ...

    def delete(self, dataset: str, name: str) -> WriteResult: ...

    def delete_many(self, dataset: str, names: Iterable[str]) -> Iterator[WriteResult | Refusal]: ...

    def delete_all(self, dataset: str) -> int: ...

    def info(self, selection: Selection, name: str) -> ImageInfo: ...

    def page(self, selection: Selection, after: str, limit: int) -> list[ImageInfo]:
        """The next `limit` (at most 1,000) in the order of their names."""

    def labels(self, selection: Selection) -> list[Label]: ...

    def fetch(self, selection: Selection, names: Sequence[str]) -> list[Stored]:
        """At most 1,000, in the order of `names`."""

    def plan(self, selection: Selection) -> Plan: ...

    def stream(self, selection: Selection, slices: Iterable[Slice]) -> Iterator[Stored]: ...

    def datasets(self) -> list[DatasetInfo]: ...

    def status(self) -> Status: ...

    def verify(self, quick: bool, advance: Callable[[int], None]) -> HealthReport:
        """`advance` counts packs, where that can be followed."""

    def repair(self, quick: bool, advance: Callable[[int], None]) -> HealthReport: ...

    def compact(self, now: bool, advance: Callable[[int], None]) -> CompactReport: ...

    def audit(self, cores: bool) -> AuditReport: ...

    def create_token(
        self, scopes: Sequence[str], datasets: Sequence[str], seconds: float | None, name: str
    ) -> NewToken: ...

    def tokens(self) -> list[TokenInfo]: ...

    def revoke_token(self, token_id: str) -> TokenInfo: ...

    def close(self) -> None: ...
