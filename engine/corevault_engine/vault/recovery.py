"""`recover`: a new vault folder and catalog, from the stores and the key."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection

from corevault_engine.catalog import journal, lookup, merging, packs
from corevault_engine.catalog.database import set_state, state
from corevault_engine.catalog.entries import Manifest, Pack
from corevault_engine.catalog.packs import State
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.errors import Conflict, InvalidArgument
from corevault_engine.files import explained
from corevault_engine.limits import MAX_STORES
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import Names, RecoverReport
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.vault import config
from corevault_engine.vault.creation import check_apart, pinned_location
from corevault_engine.vault.discovery import Discovered, discover
from corevault_engine.vault.health import Progress
from corevault_engine.vault.inventory import Found, Inventory, open_found, take_inventory
from corevault_engine.vault.markers import unreachable
from corevault_engine.vault.opened import OpenVault, open_stores
from corevault_engine.vault.packing import described_size
from corevault_engine.vault.remarking import with_file_systems
from corevault_engine.vault.shards import mask
from corevault_engine.vault.status import check_stores

BYTES_PER_COMMIT, PACKS_PER_COMMIT = 16 << 20, 64  # each commit waits for the disk


def recover(
    folder: Path,
    stores: Sequence[str],
    *,
    privacy: str = "encrypted",
    catalog_url: str | None = None,
    advance: Progress = lambda _: None,
) -> RecoverReport:
    """Changes nothing in the stores. A run that is cut off can be repeated."""
    folder = folder.expanduser().resolve()
    locations = list(dict.fromkeys(pinned_location(store, folder) for store in stores))
    if not 1 <= len(locations) <= MAX_STORES:
        raise InvalidArgument(f"Name from 1 to {MAX_STORES} of the vault's stores.")
    found = discover(StoreSet(open_stores(locations, folder), MARKER_NAME), locations, privacy)
    _check_folder(folder, found, locations)
    with closing(OpenVault(config.Config(folder, found.scheme, found.locations, catalog_url))) as vault:
        check_apart(vault, vault.stores.stores)
        config.prepare_folder(folder)
        vault.catalog.create(found.scheme.vault_id, found.keys[-1].id)
        problems = check_stores(vault).failures
        inventory = take_inventory(vault.shards, vault.keyring.loaded(), unreachable(problems))
        # A store without its marker may have been wiped, and so may have held any pack.
        inventory.unlisted |= problems
        report = _read_packs(vault, inventory, advance)
        with_file_systems(vault, vault.stores.positions).save()
        _finish(vault, report, rotating=len(found.keys) > 1)
    return report


def _check_folder(folder: Path, found: Discovered, locations: Sequence[str]) -> None:
    """New, or this vault's own folder once its catalog is lost."""
    own = {config.CONFIG_FILE, config.CATALOG_FILE, config.STORES_FOLDER, ".gitignore"}
    own |= {Path(location).parts[0] for location in locations if Path(location).parts}
    with explained(folder):
        others = (
            [path for path in folder.iterdir() if not path.name.startswith(tuple(own))]
            if folder.exists()
            else []
        )
    if others or (
        (folder / config.CONFIG_FILE).exists() and config.load_config(folder).scheme != found.scheme
    ):
        raise Conflict(
            f"{folder} holds other files or another vault. Nothing was changed; name a new folder."
        )


def _read_packs(vault: OpenVault, inventory: Inventory, advance: Progress) -> RecoverReport:
    scheme, report = vault.scheme, RecoverReport([], 0, 0, Names(), [])
    if len(inventory.unlisted) >= scheme.quorum:
        report.problems.append(
            f"{len(inventory.unlisted)} stores are away, enough to hold whole writes that the others lack."
        )
    # Of two copies of a record the later one is kept, so the packs with the most shards come last.
    listed = sorted(inventory.packs.values(), key=lambda found: len(found.sizes))
    opened = ordered_map(lambda found: (found, open_found(vault.shards, found, 0)), listed)
    for batch in batches(opened, lambda pair: _weight(pair[1]), BYTES_PER_COMMIT, PACKS_PER_COMMIT):
        with vault.catalog.writing() as connection:
            for found, readable in batch:
                if readable:
                    _add(vault, connection, found, *readable)
                    report.packs += 1
                elif inventory.may_be_acknowledged(found.id, scheme):
                    packs.register(connection, found.id, found.key_id, State.UNREAD, time.time())
                    report.problems.append(_unreadable(vault, found))
                else:
                    # Not aborted: another catalog's writer may yet send the rest. `compact` looks again.
                    packs.register(connection, found.id, found.key_id, State.PENDING, 0)
                    report.leftovers += 1
        advance(len(batch))
    return report


def _weight(readable: tuple[Pack, Manifest] | None) -> int:
    """About the memory that a manifest takes."""
    entries, tombstones = readable[1] if readable else ([], [])
    return 1000 * (len(entries) + len(tombstones)) + sum(described_size("", one.metadata) for one in entries)


def _add(vault: OpenVault, connection: Connection, found: Found, pack: Pack, manifest: Manifest) -> None:
    number = packs.register(connection, found.id, found.key_id, State.PENDING, 0).number
    missing = mask(at for at in vault.stores.positions if found.sizes.get(at) != pack.shard_size)
    journal.adopt(connection, pack._replace(number=number), manifest, missing, bury=False)


def _unreadable(vault: OpenVault, found: Found) -> str:
    holders = ", ".join(vault.stores[position].location for position in sorted(found.sizes))
    return (
        f"Pack {found.id.hex()} cannot be read: it was lost, or its write was cut off. "
        f"Its shards are in: {holders}."
    )


def _finish(vault: OpenVault, report: RecoverReport, *, rotating: bool) -> None:
    with vault.catalog.writing() as connection:
        for image in merging.without_record(connection):
            report.lost.add(image.entry.dataset, image.entry.name)
        # Deletions come last: a later relabelling outranks one that failed, and still needs the record.
        merging.bury(connection, state(connection).last_commit)
        packs.purge_history(connection, math.inf)
        # The old catalog's snapshots would mean other images here, so the numbers start above them all.
        first = packs.next_number(state(connection).last_commit)
        set_state(connection, last_commit=first, oldest_snapshot=first)
        report.datasets = lookup.dataset_totals(connection)
        set_state(connection, complete=True, rotating=rotating or len(packs.keys_in_use(connection)) > 1)
