"""An open vault: what every operation works on."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from corevault_engine.catalog import packs
from corevault_engine.catalog.database import Catalog, state
from corevault_engine.catalog.entries import Pack, name_tag
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.parallel import core_count
from corevault_engine.stores.locations import open_store
from corevault_engine.stores.protocol import Store
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.vault.config import Config, load_config
from corevault_engine.vault.keyring import Keyring, key_file_path
from corevault_engine.vault.shards import Shards


class OpenVault:
    """Safe to share between threads, but not between processes."""

    def __init__(self, config: Config, key_file: Path | None = None) -> None:
        self.config, self.scheme = config, config.scheme
        self._config_stamp = config.stamp()
        self.catalog = Catalog(config.catalog)
        self.stores = StoreSet(open_stores(config.stores, config.folder), MARKER_NAME)
        self.keyring = Keyring(self.scheme, self.stores, key_file or key_file_path(self.scheme.vault_id))
        self.shards = Shards(self.scheme, self.stores, self.keyring)
        self.committed_pack = lru_cache(maxsize=4096)(self._find_pack)  # these never change
        # A small file can decode to gigabytes, and more at once than there are cores would be no faster.
        self.coders = threading.Semaphore(core_count())

    def follow_config(self) -> bool:
        """Take up the stores that `store replace` has named since. Returns whether there were any."""
        stamp = self.config.stamp()
        if not stamp or stamp == self._config_stamp:
            return False
        old, new = self.config, load_config(self.config.folder)
        if new.scheme != old.scheme:
            return False
        for position in self.stores.positions:
            if new.stores[position] != old.stores[position]:
                self.stores.replace(position, open_store(new.stores[position], new.folder))
        self.config, self._config_stamp = new, stamp
        return new.stores != old.stores

    def tag(self, dataset: str, name: str) -> str:
        return name_tag(self.scheme.vault_id, dataset, name)

    def _find_pack(self, number: int) -> Pack:
        with self.catalog.reading() as connection:
            return packs.by_number(connection, number).pack

    def current_key(self) -> Key:
        """The one that new packs get."""
        with self.catalog.reading() as connection:
            key_id = state(connection).key_id
        return self.keyring[key_id]

    def marker_keys(self) -> list[Key]:
        """Those that every marker must list."""
        with self.catalog.reading() as connection:
            key_ids = packs.keys_in_use(connection)
        return [self.keyring[key_id] for key_id in key_ids]

    def close(self) -> None:
        self.catalog.close()


def open_stores(locations: Sequence[str], base: Path) -> list[Store]:
    return [open_store(location, base) for location in locations]


def open_vault(folder: Path, key_file: Path | None = None) -> OpenVault:
    """Contacts no store, and reads no key until one is needed."""
    vault = OpenVault(load_config(folder.expanduser().resolve()), key_file)
    vault.catalog.check(vault.scheme.vault_id)
    return vault
