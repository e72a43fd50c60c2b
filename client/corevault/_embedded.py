"""A vault whose engine runs in this process. The modules that write are loaded only when used."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from corevault_engine.access import NewToken, TokenInfo
from corevault_engine.audit.report import AuditReport
from corevault_engine.catalog import tokens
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
from corevault_engine.vault import reading
from corevault_engine.vault.opened import OpenVault, open_vault
from corevault_engine.vault.status import status

if TYPE_CHECKING:
    from corevault_engine.vault.changes import Change
    from corevault_engine.vault.grouping import GroupWriter


class EmbeddedBackend:
    def __init__(self, folder: Path, key_file: Path | None = None) -> None:
        self._open(folder, key_file)
        self.location = str(self._engine.config.folder)

    def _open(self, folder: Path, key_file: Path | None) -> None:
        self._engine = open_vault(folder, key_file)
        self._writer: GroupWriter | None = None
        self._process = os.getpid()

    @property
    def engine(self) -> OpenVault:
        if self._process != os.getpid():  # sockets and locks do not survive a fork
            self._open(self._engine.config.folder, self._engine.keyring.file)
        return self._engine

    def __reduce__(self) -> tuple[type["EmbeddedBackend"], tuple[Path, Path]]:
        return EmbeddedBackend, (self._engine.config.folder, self._engine.keyring.file)

    def put(self, dataset: str, item: Item, options: PutOptions) -> WriteResult:
        from corevault_engine.vault.changes import Put

        return self._write(Put(dataset, item, options))

    def put_many(
        self, dataset: str, items: Iterable[Item], options: PutOptions
    ) -> Iterator[WriteResult | Refusal]:
        from corevault_engine.vault.ingest import put_many

        return put_many(self.engine, dataset, items, options)

    def relabel(self, dataset: str, name: str, label: Label) -> WriteResult:
        from corevault_engine.vault.changes import Relabel

        return self._write(Relabel(dataset, name, label))

    def delete(self, dataset: str, name: str) -> WriteResult:
        from corevault_engine.vault.changes import Delete

        return self._write(Delete(dataset, name))

    def delete_many(self, dataset: str, names: Iterable[str]) -> Iterator[WriteResult | Refusal]:
        from corevault_engine.vault.ingest import delete_many

        return delete_many(self.engine, dataset, names)

    def delete_all(self, dataset: str) -> int:
        from corevault_engine.vault.ingest import delete_all

        return delete_all(self.engine, dataset)

    def _write(self, change: "Change") -> WriteResult:
        from corevault_engine.vault.grouping import GroupWriter

        engine = self.engine
        self._writer = self._writer or GroupWriter(engine)
        return self._writer.write(change)

    def info(self, selection: Selection, name: str) -> ImageInfo:
        return reading.info(self.engine, selection, name)

    def page(self, selection: Selection, after: str, limit: int) -> list[ImageInfo]:
        return reading.page(self.engine, selection, after, limit)

    def labels(self, selection: Selection) -> list[Label]:
        return reading.labels(self.engine, selection)

    def fetch(self, selection: Selection, names: Sequence[str]) -> list[Stored]:
        return reading.fetch(self.engine, selection, names)

    def plan(self, selection: Selection) -> Plan:
        return reading.plan(self.engine, selection)

    def stream(self, selection: Selection, slices: Iterable[Slice]) -> Iterator[Stored]:
        return reading.stream(self.engine, selection, slices)

    def datasets(self) -> list[DatasetInfo]:
        return reading.datasets(self.engine)

    def status(self) -> Status:
        return status(self.engine)

    def verify(self, quick: bool, advance: Callable[[int], None]) -> HealthReport:
        from corevault_engine.vault.health import verify

        return verify(self.engine, quick=quick, advance=advance)

    def repair(self, quick: bool, advance: Callable[[int], None]) -> HealthReport:
        from corevault_engine.vault.health import repair

        return repair(self.engine, quick=quick, advance=advance)

    def compact(self, now: bool, advance: Callable[[int], None]) -> CompactReport:
        from corevault_engine.vault.compaction import compact

        return compact(self.engine, now=now, advance=advance)

    def audit(self, cores: bool) -> AuditReport:
        from corevault_engine.audit.run import audit

        return audit(self.engine, cores=cores)

    def create_token(
        self, scopes: Sequence[str], datasets: Sequence[str], seconds: float | None, name: str
    ) -> NewToken:
        with self.engine.catalog.writing() as connection:
            return tokens.create(connection, scopes, datasets, seconds, name)

    def tokens(self) -> list[TokenInfo]:
        with self.engine.catalog.reading() as connection:
            return tokens.every(connection)

    def revoke_token(self, token_id: str) -> TokenInfo:
        with self.engine.catalog.writing() as connection:
            return tokens.revoke(connection, token_id)

    def close(self) -> None:
        self._engine.close()
