"""Making, opening and maintaining a vault."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from corevault._dataset import Dataset
from corevault_engine.access import NewToken, TokenInfo
from corevault_engine.audit.report import AuditReport
from corevault_engine.errors import InvalidArgument
from corevault_engine.results import CompactReport, DatasetInfo, HealthReport, RecoverReport, Status

if TYPE_CHECKING:
    from corevault._backend import Backend
    from corevault_engine.vault.opened import OpenVault

Location = str | os.PathLike[str]


class Vault:
    """Get one from `create` or `connect`. It can be shared by threads, forked and pickled."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __repr__(self) -> str:
        return f"<corevault.Vault {self._backend.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    def dataset(self, name: str) -> Dataset:
        return Dataset(self._backend, name)

    def datasets(self) -> list[DatasetInfo]:
        return self._backend.datasets()

    def status(self) -> Status:
        return self._backend.status()

    def verify(self, *, quick: bool = False) -> HealthReport:
        """Read and authenticate every shard; or, if `quick`, only list them."""
        return self._backend.verify(quick, lambda _: None)

    def repair(self, *, quick: bool = False) -> HealthReport:
        """Rebuild missing and damaged shards and markers. The report has what is left."""
        return self._backend.repair(quick, lambda _: None)

    def compact(self, *, now: bool = False) -> CompactReport:
        """Rewrite packs without deleted images. The old packs are erased a day later, or `now`."""
        return self._backend.compact(now, lambda _: None)

    def audit(self, *, cores: bool = False) -> AuditReport:
        """Test a sample of what the stores hold for leaks. `cores` adds what bare cores would give away."""
        return self._backend.audit(cores)

    def create_token(
        self,
        scopes: Iterable[str],
        datasets: Iterable[str] = (),
        *,
        expires_in: float | None = None,
        name: str = "",
    ) -> NewToken:
        """A token for the services, limited to `datasets` if any are given. `expires_in` is in seconds."""
        return self._backend.create_token(_listed(scopes), _listed(datasets), expires_in, name)

    def tokens(self) -> list[TokenInfo]:
        return self._backend.tokens()

    def revoke_token(self, token_id: str) -> TokenInfo:
        return self._backend.revoke_token(token_id)

    def rotate_key(self) -> CompactReport:
        """Rewrite everything under a new key. Back the new one up afterwards."""
        from corevault_engine.vault.rotation import rotate_key

        return rotate_key(self._engine)

    def export_key(self) -> str:
        """The text of the key file, for a backup."""
        from corevault_engine.vault.rotation import export_key

        return export_key(self._engine)

    def replace_store(self, old: Location, new: Location) -> HealthReport:
        from corevault_engine.vault.replacement import replace_store

        return replace_store(self._engine, os.fspath(old), os.fspath(new))

    @property
    def _engine(self) -> OpenVault:
        from corevault._embedded import EmbeddedBackend

        if not isinstance(self._backend, EmbeddedBackend):
            raise InvalidArgument(
                "This needs the vault's folder, not its URL. Run it where the services run."
            )
        return self._backend.engine


def create(
    folder: Location,
    stores: Iterable[Location] = (),
    *,
    needed: int = 3,
    privacy: str = "encrypted",
    catalog: str | None = None,
) -> Vault:
    """A new vault. Without `stores`, it has five folders inside `folder`."""
    from corevault_engine.vault.creation import create_vault

    create_vault(
        _folder(folder), _locations(stores), needed=needed, privacy=privacy, catalog_url=catalog
    ).close()
    return connect(folder)


def connect(vault: Location, *, token: str | None = None) -> Vault:
    """Open a vault's folder, or the URL of its services with `token` (default: COREVAULT_TOKEN)."""
    if is_url(vault):
        from corevault._remote import RemoteBackend

        return Vault(RemoteBackend(str(vault), token or os.environ.get("COREVAULT_TOKEN")))
    from corevault._embedded import EmbeddedBackend

    return Vault(EmbeddedBackend(Path(vault)))


def recover(
    folder: Location, stores: Iterable[Location], *, privacy: str = "encrypted", catalog: str | None = None
) -> RecoverReport:
    """Make a new vault folder and catalog from k or more stores and the key. Then `connect` to it."""
    from corevault_engine.vault import recovery

    return recovery.recover(_folder(folder), _locations(stores), privacy=privacy, catalog_url=catalog)


def is_url(vault: Location) -> bool:
    return isinstance(vault, str) and vault.lower().startswith(("http://", "https://"))


def _folder(folder: Location) -> Path:
    if is_url(folder):
        raise InvalidArgument("A vault is made in a folder. `corevault serve` then gives it a URL.")
    return Path(folder)


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _locations(stores: Iterable[Location]) -> list[str]:
    if isinstance(stores, str | os.PathLike):
        raise InvalidArgument("`stores` is a list of folders or S3 locations, not one.")
    return [os.fspath(store) for store in stores]
