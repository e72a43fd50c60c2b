"""The first step of `repair`: new markers for the stores that have lost theirs."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from corevault_engine.dispersal.marker import MARKER_NAME, Marker, write_marker
from corevault_engine.errors import Error, WrongKey
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.protocol import StoreError
from corevault_engine.vault.config import Config
from corevault_engine.vault.markers import MARK_SECONDS, BadMarker, NewerMarker, NoMarker, claimed_marker
from corevault_engine.vault.opened import OpenVault


def markable(vault: OpenVault, problems: Mapping[int, StoreError], named: Collection[int] = ()) -> set[int]:
    """Those of these stores that are ours and answer. A wiped one gets its folder or bucket again.

    The user vouches for the places of those `named`.
    """
    scheme = vault.scheme
    outvoted = scheme.total - len(problems) >= scheme.needed

    def examine(position: int) -> bool:
        store = vault.stores[position]
        if (
            isinstance(store, FolderStore)
            and position not in named
            and not _is_in_place(vault, position, store)
        ):
            return False
        store.prepare()
        try:
            vault.shards.marker(position)  # raises for another vault's store, which is not ours to take
        except NewerMarker as newer:
            return outvoted and scheme.vault_id.encode() in newer.content
        except BadMarker:
            pass
        return True

    found = {at for at, ours in vault.stores.ask_all(examine, positions=problems).values.items() if ours}
    if not outvoted:
        _check_key(
            vault, vault.stores.ask_all(lambda at: claimed_marker(vault.stores[at]), positions=found).values
        )
    return found


def _is_in_place(vault: OpenVault, position: int, store: FolderStore) -> bool:
    """An empty mount point looks like a wiped store, but lies on another file system."""
    if not store.folder.is_dir():
        return store.folder.parent.is_dir() and _has_not_moved(vault, position, store)
    try:
        claimed_marker(store)
    except NoMarker:
        keys = vault.keyring.loaded()
        return _has_not_moved(vault, position, store) or any(
            key.pack_id(listed.name, position) for listed in store.list() for key in keys
        )
    except (BadMarker, NewerMarker):
        pass
    return True


def _has_not_moved(vault: OpenVault, position: int, store: FolderStore) -> bool:
    return vault.config.file_systems.get(vault.config.stores[position]) == store.file_system()


def with_file_systems(vault: OpenVault, positions: Collection[int]) -> Config:
    """The config, with the file systems of those of these stores that have their markers."""
    config = vault.config
    folders = {at: store for at in positions if isinstance(store := vault.stores[at], FolderStore)}

    def look(position: int) -> str:
        found = folders[position].file_system()
        vault.shards.marker(position)  # afterwards, in case the disk has just been unmounted
        return found

    known = {location: found for location, found in config.file_systems.items() if location in config.stores}
    seen = vault.stores.ask_all(look, positions=folders).values
    return replace(config, file_systems=known | {config.stores[at]: found for at, found in seen.items()})


def note_file_systems(vault: OpenVault, problems: Collection[int]) -> None:
    """Follow the sound stores that were moved to another disk under the same path."""
    before = vault.config
    if (after := with_file_systems(vault, set(vault.stores.positions) - set(problems))) != before:
        with suppress(Error), vault.catalog.writing():  # the vault folder may be full or read-only
            vault.follow_config()
            if vault.config == before:  # `store replace` saves it under the same lock
                after.save()
                vault.follow_config()


def mark(vault: OpenVault, positions: set[int]) -> None:
    with vault.catalog.writing():  # a rotation changes the markers under this lock
        keys = vault.marker_keys()
        vault.stores.ask_all(
            lambda at: vault.stores[at].write(MARKER_NAME, write_marker(vault.scheme, at, keys)),
            seconds=MARK_SECONDS,
            positions=positions,
        )


def _check_key(vault: OpenVault, markers: Mapping[int, Marker]) -> None:
    """A catalog and a key that were both restored from before a rotation agree with each other."""
    ours = {key.id for key in vault.keyring.loaded()}
    rotated = [marker for marker in markers.values() if ours.isdisjoint(marker.key_ids)]
    if len(rotated) >= vault.scheme.needed:
        raise WrongKey(
            "The stores' markers name another key, so this key and this catalog are from before a rotation. "
            "Nothing was changed. Put the newest key in place, and run `corevault recover`."
        )
