"""`store replace`: move one position to a new store, or to a new disk in the same place."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from corevault_engine.catalog import packs
from corevault_engine.errors import Conflict, DiskFull, NotFound, Unavailable
from corevault_engine.results import HealthReport
from corevault_engine.stores.locations import open_store
from corevault_engine.stores.protocol import Store, StoreError, StoreFull
from corevault_engine.stores.quorum import ask_one
from corevault_engine.vault.creation import check_apart, pinned_location
from corevault_engine.vault.health import Progress, repair
from corevault_engine.vault.inventory import LIST_SECONDS
from corevault_engine.vault.markers import claim_unused, fetch_marker, put_marker, remove_marker, unreachable
from corevault_engine.vault.mending import survey
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.shards import write_seconds
from corevault_engine.vault.status import check_stores


def replace_store(vault: OpenVault, old: str, new: str, advance: Progress = lambda _: None) -> HealthReport:
    """The new store is filled before the config names it, so the old one counts until then."""
    vault.follow_config()
    folder, stores = vault.config.folder, vault.config.stores
    old, new = (name if name in stores else pinned_location(name, folder) for name in (old, new))
    if old == new and old in stores:
        return repair(vault, quick=True, advance=advance, named=[stores.index(old)])
    former = open_store(old, folder)
    if old in stores:
        position = stores.index(old)
        _switch(vault, position, new, advance)
    elif new in stores and _is_marked(vault, former, stores.index(new)):
        position = stores.index(new)  # an earlier run was cut off after the switch
    else:
        raise NotFound(f"{old} is not one of this vault's stores. `corevault status` lists them.")
    report = repair(vault, quick=True)  # for the packs that were written meanwhile
    # Without its marker, the old store cannot be taken for the current one.
    if _is_marked(vault, former, position):
        with suppress(StoreError):
            remove_marker(former)
        if not _is_sound(vault, new):  # the two are one place under two names
            report = repair(vault, quick=True)
    return report


def _switch(vault: OpenVault, position: int, location: str, advance: Progress) -> None:
    store, keys = open_store(location, vault.config.folder), vault.marker_keys()
    check_apart(vault, [*vault.stores.stores, store])
    try:
        claim_unused(store)
    except Conflict:
        if not _is_marked(vault, store, position):  # by an earlier run that was cut off
            raise
    try:
        put_marker(store, vault.scheme, position, keys)
        _fill(vault, position, store, advance)
    except StoreError as error:
        kind = DiskFull if isinstance(error, StoreFull) else Unavailable
        raise kind(f"{store.location} could not be filled: {error}. The old store is still in use.") from None
    with vault.catalog.writing():  # so that two replacements cannot undo each other
        vault.follow_config()
        stores = vault.config.stores
        replace(vault.config, stores=(*stores[:position], location, *stores[position + 1 :])).save()
        vault.follow_config()


def _fill(vault: OpenVault, position: int, store: Store, advance: Progress) -> None:
    sources = _reachable(vault)
    held = ask_one(store, lambda: {listed.name: listed.size for listed in store.list()}, LIST_SECONDS)
    with vault.catalog.reading() as connection:
        rows = packs.in_states(connection, packs.State.LIVE)
    for pack, *_ in rows:
        name = vault.shards.cipher(pack).shard_names[position]
        if held.get(name) != pack.shard_size:
            found = survey(vault.shards, pack, sources, [position])
            if min(found.good) < vault.scheme.needed and position in found.failed:
                raise StoreError("the old store stopped answering, and the others do not suffice")
            if min(found.good) >= vault.scheme.needed or position in sources - found.missing:
                write = partial(store.write, name, found.rebuilt[position])
                ask_one(store, write, write_seconds(pack.shard_size))
            if found.failed:  # a store that has gone away would cost a time-out for every pack
                sources = _reachable(vault)
        advance(1)


def _reachable(vault: OpenVault) -> set[int]:
    return set(vault.stores.positions) - set(unreachable(check_stores(vault).failures))


def _is_sound(vault: OpenVault, location: str) -> bool:
    return vault.config.stores.index(location) in check_stores(vault).values


def _is_marked(vault: OpenVault, store: Store, position: int) -> bool:
    keys = vault.marker_keys()
    try:
        ask_one(store, lambda: fetch_marker(store, vault.scheme, position, keys))
    except StoreError:
        return False
    return True
