"""Where the stores, the key and the catalog are never leaves the service: callers get numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from corevault_engine.audit.report import StoreView
from corevault_engine.errors import Error
from corevault_engine.results import HealthReport, Status, StoreStatus
from corevault_engine.vault.opened import OpenVault
from corevault_engine.wire import Problem

_Store = TypeVar("_Store", StoreStatus, StoreView)

_OWN_FAULT = 500  # from this status on, a message speaks of the service and not of the request


class Redactor:
    def __init__(self, vault: OpenVault, access_log: Path | None = None) -> None:
        self._aliases = {
            str(vault.config.folder): "the vault folder",
            str(vault.keyring.file): "the key file",
        }
        self._aliases |= {vault.stores[at].location: f"store {at + 1}" for at in vault.stores.positions}
        if access_log:
            self._aliases[str(access_log)] = "the access log"
        self._places = re.compile("|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))))

    def text(self, text: str) -> str:
        text = self._places.sub(lambda found: self._aliases[found[0]], text)
        # What a library says of a failed connection may hold a host or a shard's name.
        return re.sub(
            r"(The catalog cannot be used):.*|\S*(?:://|host=|[0-9a-f]{48})\S*",
            lambda found: found[1] or "…",
            text,
        )

    def problem(self, error: Error) -> Problem:
        problem = Problem.of(error)
        detail = self.text(problem.detail) if problem.status >= _OWN_FAULT else problem.detail
        return replace(problem, detail=detail.encode(errors="backslashreplace").decode())

    def status(self, status: Status) -> Status:
        return replace(status, stores=self.stores(status.stores))

    def stores(self, stores: Sequence[_Store]) -> list[_Store]:
        """All of the vault's, in order. Their hosts and disks go by number too."""
        sites = list(dict.fromkeys(store.site for store in stores if store.site))
        return [
            replace(
                store,
                location=f"store {number}",
                site=store.site and f"{store.site.split()[0]} {sites.index(store.site) + 1}",
                problem=store.problem and self.text(store.problem),
            )
            for number, store in enumerate(stores, 1)
        ]

    def health(self, report: HealthReport) -> HealthReport:
        stores = [
            replace(
                store, location=self.text(store.location), problem=store.problem and self.text(store.problem)
            )
            for store in report.stores
        ]
        return replace(report, stores=stores)
