"""Make the cluster's vault at the first start, and check it at every later one."""

import argparse
import fcntl
import os
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import corevault
from corevault_engine.catalog.database import Catalog
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.files import sync_folder, write_atomically
from corevault_engine.stores.protocol import Store, StoreError
from corevault_engine.vault.config import CONFIG_FILE
from corevault_engine.vault.markers import remove_marker
from corevault_engine.vault.opened import open_stores, open_vault

STORE_START_SECONDS = 300
RUN = "docker compose run --rm -T --no-deps setup corevault"
NEXT_STEPS = f"""\
Get an admin token:
  export COREVAULT_TOKEN=$({RUN} token create --scope admin)
Back the key up, as nothing can be read without it:
  (umask 077; {RUN} key export > ~/corevault-$(date +%s).key)"""


class Setup:
    def __init__(self, folder: Path, key_file: Path, locations: Sequence[str], catalog_url: str) -> None:
        self.folder, self.key_file, self.locations, self.catalog_url = (
            folder,
            key_file,
            locations,
            catalog_url,
        )
        # Exists from when everything was found blank until the vault is whole. No service runs meanwhile.
        self.unfinished = key_file.with_name("first-start-unfinished")

    def run(self) -> str:
        has_catalog = self._has_catalog()
        exists = has_catalog and (self.folder / CONFIG_FILE).exists()
        if not exists:
            self._create(has_catalog)
        with closing(open_vault(self.folder)) as vault:
            vault.current_key()
        self.unfinished.unlink(missing_ok=True)
        sync_folder(self.unfinished.parent)
        return "The vault is there already." if exists else "Made the vault."

    def _has_catalog(self) -> bool:
        with closing(Catalog(self.catalog_url)) as catalog:
            try:
                catalog.check(vault_id="")
            except corevault.Conflict:  # it is some vault's
                return True
            except corevault.NotFound:
                pass
        return False

    def _create(self, has_catalog: bool) -> None:
        stores = open_stores(self.locations, self.folder)
        held = {_contents(store) for store in stores}
        traces = {"its catalog": has_catalog, "shards": "shards" in held}
        if not self.unfinished.exists():
            traces |= {
                "its key": self.key_file.exists(),
                "its config": self.folder.exists(),
                "markers": "marker" in held,
            }
        if found := [trace for trace, present in traces.items() if present]:
            options = [f"--catalog={self.catalog_url}", *(f"--store={store}" for store in self.locations)]
            raise corevault.Conflict(
                f"Parts of a vault are here ({', '.join(found)}), so no new one was made. Bring the missing "
                f"volumes back; or, with the key in place and an empty catalog, rebuild from the stores:\n"
                f"  {RUN} recover {shlex.join([str(self.folder), *options])}"
            )
        write_atomically(self.unfinished, b"")
        self._undo_interrupted_start(stores)
        corevault.create(self.folder, self.locations, catalog=self.catalog_url).close()

    def _undo_interrupted_start(self, stores: Sequence[Store]) -> None:
        for store in stores:
            remove_marker(store)
        if self.folder.exists():
            shutil.rmtree(self.folder)
        if self.key_file.exists():  # it has sealed nothing, but no key is ever deleted here
            self.key_file.rename(self.key_file.with_name(f"unused-{time.time_ns()}.key"))


def _contents(store: Store) -> str | None:
    """Waits for the store and makes its bucket. Gives "shards", else "marker", else None."""
    deadline = time.monotonic() + STORE_START_SECONDS
    while True:
        try:
            store.prepare()
            found = None
            for listed in store.list():
                if listed.name != MARKER_NAME:
                    return "shards"
                found = "marker"
            return found
        except StoreError as error:
            if time.monotonic() > deadline:
                raise corevault.Unavailable(
                    f"A new vault needs every store, and {store.location} cannot be used: {error}. "
                    "See its log, then start again."
                ) from None
            time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--catalog", required=True)
    parser.add_argument("--store", action="append", required=True)
    options = parser.parse_args()
    folder, key_file = Path(os.environ["COREVAULT_VAULT"]), Path(os.environ["COREVAULT_KEY_FILE"])
    fcntl.flock(os.open(key_file.parent, os.O_RDONLY), fcntl.LOCK_EX)  # until this process ends
    try:
        print(Setup(folder, key_file, options.store, options.catalog).run(), NEXT_STEPS, sep="\n")
    except (corevault.Error, StoreError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
