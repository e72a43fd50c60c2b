"""Whether a store is the one that the vault expects."""

from collections.abc import Sequence

from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.marker import MARKER_NAME, MAX_MARKER_BYTES, Marker, read_marker
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Conflict, Corrupt, NewerFormat, Unavailable
from corevault_engine.stores.protocol import NoSuchObject, Store, StoreError


class BadMarker(StoreError):
    """The store answers, but its marker is missing or damaged. `repair` writes a new one."""


class NoMarker(BadMarker):
    pass


class NewerMarker(StoreError):
    pass


def claimed_marker(store: Store) -> Marker:
    try:
        return read_marker(store.read(MARKER_NAME, 0, MAX_MARKER_BYTES))
    except NoSuchObject:
        raise NoMarker("no marker: is the disk mounted, and is this the right place?") from None
    except Corrupt:
        raise BadMarker("its marker is damaged") from None
    except NewerFormat as error:
        raise NewerMarker(str(error)) from None


def fetch_marker(store: Store, scheme: Scheme, position: int, keys: Sequence[Key] = ()) -> Marker:
    """The store's marker if it agrees with the config; and with `keys`, if those are given."""
    marker = claimed_marker(store)
    if marker.scheme.vault_id != scheme.vault_id and not any(key.id in marker.key_ids for key in keys):
        raise StoreError("it belongs to another vault")
    signed = not keys or marker.signed_by(keys)
    if marker.scheme != scheme or not signed:
        raise BadMarker("its marker is damaged")
    if marker.position != position:
        raise StoreError(f"it is this vault's store {marker.position + 1}, not {position + 1}")
    return marker


def claim_unused(store: Store) -> None:
    """Make the store's folder or bucket, and be sure that no vault is using it."""
    try:
        store.prepare()
        store.read(MARKER_NAME, 0, 1)
    except NoSuchObject:
        return
    except StoreError as error:
        raise Unavailable(
            f"The store {store.location} cannot be used: {error}. Nothing was changed."
        ) from None
    raise Conflict(
        f"{store.location} is already a vault's store. Nothing was changed. "
        "Name an unused one, or open that vault with `corevault recover`."
    )
