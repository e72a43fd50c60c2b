"""Whether a store is the one that the vault expects."""

from collections.abc import Mapping, Sequence

from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.marker import MARKER_NAME, MAX_MARKER_BYTES, Marker, read_marker, write_marker
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Conflict, Corrupt, NewerFormat, Unavailable
from corevault_engine.stores.protocol import NoSuchObject, Store, StoreError
from corevault_engine.stores.quorum import ask_one

MARK_SECONDS = 20.0


class BadMarker(StoreError):
    """The store answers, but its marker is missing or damaged. `repair` writes a new one."""


class NoMarker(BadMarker):
    pass


class NewerMarker(StoreError):
    def __init__(self, message: str, content: bytes) -> None:
        super().__init__(message)
        self.content = content


def claimed_marker(store: Store) -> Marker:
    try:
        return read_marker(content := store.read(MARKER_NAME, 0, MAX_MARKER_BYTES))
    except NoSuchObject:
        raise NoMarker("no marker: is the disk mounted, and is this the right place?") from None
    except Corrupt:
        raise BadMarker("its marker is damaged") from None
    except NewerFormat as error:
        raise NewerMarker(str(error), content) from None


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


def unreachable(problems: Mapping[int, StoreError]) -> dict[int, StoreError]:
    """Leaves out the bad markers, beside which the shards may well be sound."""
    return {position: problem for position, problem in problems.items() if not isinstance(problem, BadMarker)}


def put_marker(store: Store, scheme: Scheme, position: int, keys: Sequence[Key]) -> None:
    content = write_marker(scheme, position, keys)
    ask_one(store, lambda: store.write(MARKER_NAME, content), MARK_SECONDS)


def remove_marker(store: Store) -> None:
    ask_one(store, lambda: store.delete(MARKER_NAME), MARK_SECONDS)


def claim_unused(store: Store) -> None:
    """Make the store's folder or bucket, and be sure that no vault is using it."""
    try:
        ask_one(store, store.prepare)
        ask_one(store, lambda: store.read(MARKER_NAME, 0, 1))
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
