"""`store replace`: move one position to a new store."""

from contextlib import suppress
from dataclasses import replace

from corevault_engine.catalog import packs
from corevault_engine.dispersal.marker import MARKER_NAME, write_marker
from corevault_engine.errors import Conflict, DiskFull, NotFound, Unavailable
from corevault_engine.results import HealthReport
from corevault_engine.stores.locations import open_store
from corevault_engine.stores.protocol import Store, StoreError, StoreFull
from corevault_engine.vault.creation import check_apart, pinned_location
from corevault_engine.vault.health import Progress, repair
from corevault_engine.vault.markers import claim_unused, fetch_marker
from corevault_engine.vault.mending import survey
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.status import check_stores


def replace_store(vault: OpenVault, old: str, new: str, advance: Progress = lambda _: None) -> HealthReport:
    """The new store is filled before the config names it, so the old one counts until then."""
    config, keys = vault.config, vault.marker_keys()
    position = _position(vault, old)
    location = pinned_location(new, config.folder)
    former, store = vault.stores[position], open_store(location, config.folder)
    check_apart(vault, [*vault.stores.stores, store])
    try:
        claim_unused(store)
    except Conflict as conflict:
        try:
            fetch_marker(store, vault.scheme, position, keys)  # an earlier run was cut off
        except StoreError:
            raise conflict from None
    try:
        store.write(MARKER_NAME, write_marker(vault.scheme, position, keys))
        _fill(vault, position, store, advance)
    except StoreError as error:
        kind = DiskFull if isinstance(error, StoreFull) else Unavailable
        raise kind(f"{store.location} could not be filled: {error}. {old} is still in use.") from None

    vault.config = replace(
        config, stores=(*config.stores[:position], location, *config.stores[position + 1 :])
    )
    vault.config.save()
    vault.stores.stores[position] = store
    report = repair(vault, quick=True)  # for the packs that were written meanwhile
    # Without its marker, a process that still has the old config stops counting on that store.
    vault.stores.ask_all(lambda _: _unmark(vault, former, store, position), positions=[position])
    return report


def _position(vault: OpenVault, old: str) -> int:
    for location in (old, pinned_location(old, vault.config.folder)):
        if location in vault.config.stores:
            return vault.config.stores.index(location)
    raise NotFound(f"{old} is not one of this vault's stores. `corevault status` lists them.")


def _fill(vault: OpenVault, position: int, store: Store, advance: Progress) -> None:
    sources = set(check_stores(vault).values)
    held = {listed.name: listed.size for listed in store.list()}
    with vault.catalog.reading() as connection:
        rows = packs.in_states(connection, packs.State.LIVE)
    for pack, *_ in rows:
        name = vault.shards.cipher(pack).shard_names[position]
        if held.get(name) != pack.shard_size:
            found = survey(vault.shards, pack, sources, [position])
            if min(found.good) < vault.scheme.needed and position in found.failed:
                raise StoreError("the old store stopped answering, and the others do not suffice")
            if min(found.good) >= vault.scheme.needed or position in sources - found.missing:
                store.write(name, found.rebuilt[position])
        advance(1)


def _unmark(vault: OpenVault, former: Store, store: Store, position: int) -> None:
    with suppress(StoreError):
        fetch_marker(former, vault.scheme, position)
        former.delete(MARKER_NAME)
        # The two may be one place under two names.
        store.write(MARKER_NAME, write_marker(vault.scheme, position, vault.marker_keys()))
