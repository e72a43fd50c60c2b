"""The first step of `repair`: new markers for the stores that have lost theirs."""

from collections.abc import Mapping

from corevault_engine.dispersal.marker import MARKER_NAME, Marker, write_marker
from corevault_engine.errors import WrongKey
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.protocol import StoreError
from corevault_engine.vault.markers import MARK_SECONDS, BadMarker, NewerMarker, claimed_marker
from corevault_engine.vault.opened import OpenVault


def markable(vault: OpenVault, problems: Mapping[int, StoreError]) -> set[int]:
    """Those of these stores that are ours and answer. A wiped one gets its folder or bucket again."""
    scheme = vault.scheme
    outvoted = scheme.total - len(problems) >= scheme.needed

    def examine(position: int) -> bool:
        store = vault.stores[position]
        # A folder whose parent is gone too is an unmounted disk, not a wiped store.
        if isinstance(store, FolderStore) and not store.folder.parent.is_dir():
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
