"""A reserved pack's way into the stores and the catalog."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from corevault_engine.catalog import journal, packs
from corevault_engine.catalog.database import state
from corevault_engine.catalog.entries import Entry, Pack, Tombstone
from corevault_engine.catalog.journal import Claim
from corevault_engine.catalog.packs import State
from corevault_engine.dispersal.layout import Layout
from corevault_engine.errors import Error
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.packing import build_pack
from corevault_engine.vault.shards import write_seconds

RESERVATION_MARGIN_SECONDS = 30


def reserve(
    vault: OpenVault, connection: Connection, claims: dict[str, Claim], size: int
) -> tuple[Pack, int]:
    """A pending pack for about `size` bytes, and the version of its new entries."""
    seconds = write_seconds(size // vault.scheme.needed) + RESERVATION_MARGIN_SECONDS
    return journal.reserve(connection, claims, seconds)


def write_and_commit(
    vault: OpenVault,
    pack: Pack,
    records: Sequence[tuple[Entry, bytes]],
    tombstones: Sequence[Tombstone],
    receipts: Collection[bytes] = (),
) -> int | None:
    """The mask of the stores that lack the pack. None if the reservation was lost meanwhile."""
    content, manifest = build_pack(records, tombstones)
    pack = pack._replace(shard_size=Layout.holding(vault.scheme, sum(map(len, content))).shard_size)
    vault.follow_config()
    names: Sequence[str] = ()
    try:
        names = vault.shards.cipher(pack).shard_names  # now, as a rotation may drop the key meanwhile
        missing = vault.shards.write(pack, content)
    except Error:
        with suppress(Error):
            if _discard(vault, pack, names) != pack.key_id:
                return None  # the fault was the rotation's, not the stores'
        raise
    with vault.catalog.writing() as connection:
        if journal.commit(connection, pack, manifest, missing):
            journal.keep_receipts(connection, receipts)
            return missing
    with suppress(Error):
        _discard(vault, pack, names)
    return None


def _discard(vault: OpenVault, pack: Pack, names: Sequence[str]) -> str:
    """Free the names; `compact` deletes whichever shards this does not. Returns the current key's id."""
    with vault.catalog.writing() as connection:
        journal.abort(connection, pack)
        unwanted = packs.by_number(connection, pack.number).state in (State.ABORTED, State.ERASED)
        key_id: str = state(connection).key_id
    if unwanted and names:
        vault.stores.ask_all(lambda position: vault.stores[position].delete(names[position]), seconds=1)
    return key_id
