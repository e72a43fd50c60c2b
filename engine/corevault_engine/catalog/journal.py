"""The order of writes: a pack is reserved, and later committed or aborted."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from corevault_engine.catalog import bulk, merging
from corevault_engine.catalog.database import set_state, state
from corevault_engine.catalog.entries import Manifest, Pack
from corevault_engine.catalog.packs import State, next_number, register, transition
from corevault_engine.catalog.schema import packs, receipts, reservations, tombstones

RECEIPT_SECONDS = 24 * 3600

_PENDING = packs.c.state == State.PENDING
_RESERVED = (
    select(reservations, _PENDING & (packs.c.time > bindparam("now")))
    .join(packs, packs.c.number == reservations.c.pack)
    .where(bulk.among(reservations.c.tag, "tags"))
)


class Claim(NamedTuple):
    """What a writer means to do with a name."""

    intent: str  # the digest of new content, "relabel" or "delete"
    fidelity: float = 0.0


class Reservation(NamedTuple):
    claim: Claim
    version: int
    active: bool  # its writer may still commit


def reserve(connection: Connection, claims: Mapping[str, Claim], seconds: float) -> tuple[Pack, int]:
    """Record a pending pack that claims these tags. Returns it, with the version of its new entries."""
    now = state(connection)
    version = next_number(now.last_version)
    set_state(connection, last_version=version)
    # This writer has passed over the expired claims, so a slower clock must not let them commit.
    connection.execute(packs.update().where(_PENDING, packs.c.time.between(1, time.time())).values(time=0))
    pack = register(connection, secrets.token_bytes(16), now.key_id, State.PENDING, time.time() + seconds)
    bulk.insert(
        connection, reservations, [(tag, pack.number, version, *claim) for tag, claim in claims.items()]
    )
    return pack, version


def reserved(connection: Connection, tags: Collection[str]) -> dict[str, list[Reservation]]:
    found = defaultdict(list)
    rows = connection.execute(_RESERVED, {"tags": list(tags), "now": time.time()})
    for tag, _, version, intent, fidelity, is_active in rows:
        found[tag].append(Reservation(Claim(intent, fidelity), version, is_active))
    return found


def may_hold_deleted(connection: Connection) -> set[int]:
    """The pending packs that copy other packs, or write a name that has been deleted since."""
    claims = select(reservations.c.tag).where(reservations.c.pack == packs.c.number)
    deleted = claims.join(tombstones, tombstones.c.tag == reservations.c.tag).where(
        tombstones.c.version > reservations.c.version
    )
    return set(
        connection.scalars(select(packs.c.number).where(_PENDING, ~claims.exists() | deleted.exists()))
    )


def commit(connection: Connection, pack: Pack, manifest: Manifest, missing: int) -> bool:
    """The writer's own commit. False if its time ran out, the key changed or `compact` aborted it."""
    row = connection.execute(select(packs).where(packs.c.number == pack.number)).one()
    if row.state != State.PENDING:
        return bool(row.commit)  # adopted meanwhile, or not
    if row.time <= time.time() or pack.key_id != state(connection).key_id:
        return False
    return adopt(connection, pack, manifest, missing)


def adopt(connection: Connection, pack: Pack, manifest: Manifest, missing: int, *, bury: bool = True) -> bool:
    """Make a pending pack live. Without `bury`, its deletions take effect at a later `merging.bury`."""
    now = state(connection)
    number = next_number(now.last_commit)
    entries = len(manifest.entries) + len(manifest.tombstones)
    facts = {"shard_size": pack.shard_size, "missing": missing, "entries": entries, "commit": number}
    if not transition(connection, pack.number, State.PENDING, State.LIVE, **facts):
        return False
    versions = manifest.versions()
    set_state(connection, last_commit=number, last_version=max(now.last_version, max(versions, default=0)))
    touched = merging.merge(connection, now.vault_id, pack.number, manifest, number)
    if bury and touched:
        merging.bury(connection, number, touched)
    connection.execute(reservations.delete().where(reservations.c.pack == pack.number))
    return True


def abort(connection: Connection, pack: Pack) -> bool:
    return transition(connection, pack.number, State.PENDING, State.ABORTED)


def known_receipts(connection: Connection, ids: Collection[bytes]) -> set[bytes]:
    return set(connection.scalars(select(receipts.c.id).where(receipts.c.id.in_(ids)))) if ids else set()


def keep_receipts(connection: Connection, ids: Collection[bytes]) -> None:
    if new := set(ids) - known_receipts(connection, ids):
        now = time.time()
        connection.execute(receipts.delete().where(receipts.c.expires < now))
        connection.execute(receipts.insert(), [{"id": id, "expires": now + RECEIPT_SECONDS} for id in new])
