"""The life of a pack in the catalog."""

import time
from collections import Counter
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from corevault_engine.catalog.database import set_state, state
from corevault_engine.catalog.entries import Pack, Tombstone
from corevault_engine.catalog.schema import images, packs, reservations, tombstones


class State(StrEnum):
    PENDING = "pending"  # reserved; its shards may be on their way
    LIVE = "live"
    ABORTED = "aborted"  # never acknowledged; to be erased
    RETIRED = "retired"  # replaced; kept a while for running readers, then erased
    ERASED = "erased"  # every store has confirmed the deletion
    UNREAD = "unread"  # it could not be read, and may have been acknowledged


HELD = State.PENDING, State.LIVE, State.ABORTED, State.RETIRED  # the stores may hold shards of these


class PackRow(NamedTuple):
    pack: Pack
    state: State
    missing: int
    entries: int
    time: float


def next_number(last: int) -> int:
    """By the clock: readers see these numbers, and a count would tell them of other datasets' writes."""
    return max(last + 1, time.time_ns() // 1000)


def register(connection: Connection, pack_id: bytes, key_id: str, first: State, when: float) -> Pack:
    number = next_number(connection.scalar(select(func.max(packs.c.number))) or 0)
    connection.execute(
        packs.insert().values(number=number, id=pack_id, key_id=key_id, state=first, time=when)
    )
    return Pack(number, pack_id, key_id, 0)


def transition(connection: Connection, number: int, old: State, new: State, **facts: object) -> bool:
    """Compare and set."""
    update = packs.update().where(packs.c.number == number, packs.c.state == old)
    return bool(connection.execute(update.values(state=new, time=time.time(), **facts)).rowcount)


def abandon(connection: Connection, pack_id: bytes, key_id: str) -> None:
    """Queue an unread or unknown pack to be erased."""
    known = _rows(connection, packs.c.id == pack_id)
    if known:
        transition(connection, known[0].pack.number, State.UNREAD, State.ABORTED)
    else:
        register(connection, pack_id, key_id, State.ABORTED, time.time())


def by_number(connection: Connection, number: int) -> PackRow:
    return _rows(connection, packs.c.number == number)[0]


def in_states(connection: Connection, *states: State) -> list[PackRow]:
    return _rows(connection, packs.c.state.in_(states))


def _rows(connection: Connection, condition: ColumnElement[bool]) -> list[PackRow]:
    return [
        PackRow(Pack(row.number, row.id, row.key_id, row.shard_size), State(row.state), *row[5:8])
        for row in connection.execute(select(packs).where(condition).order_by(packs.c.number))
    ]


def totals(connection: Connection) -> list[tuple[State, int, int, int]]:
    """The count and the sum of shard sizes, for each state and set of missing stores."""
    query = select(packs.c.state, packs.c.missing, func.count(), func.sum(packs.c.shard_size))
    query = query.where(packs.c.state.in_(set(State) - {State.ERASED})).group_by(
        packs.c.state, packs.c.missing
    )
    return [
        (State(name), missing, count, int(size)) for name, missing, count, size in connection.execute(query)
    ]


def keys_in_use(connection: Connection) -> list[str]:
    """The ids of the keys that the stores' contents need; the current one is last."""
    current = state(connection).key_id
    query = select(packs.c.key_id).where(packs.c.state.in_(HELD)).distinct()
    return [*sorted(set(connection.scalars(query)) - {current}), current]


def set_missing(connection: Connection, number: int, missing: int) -> None:
    connection.execute(packs.update().where(packs.c.number == number).values(missing=missing))


def lacking(connection: Connection, numbers: Collection[int], more_than: int) -> set[int]:
    """Those of these packs that are known to lack more than so many shards."""
    query = select(packs.c.number, packs.c.missing).where(packs.c.number.in_(numbers), packs.c.missing != 0)
    return {number for number, missing in connection.execute(query) if missing.bit_count() > more_than}


def references(connection: Connection, numbers: Collection[int] | None = None) -> Counter[int]:
    """How many of each pack's entries still matter."""
    counts: Counter[int] = Counter()
    live = images.c.removed.is_(None)
    for column, conditions in (
        (images.c.pack, [live]),
        (images.c.label_pack, [live]),
        (tombstones.c.pack, []),
    ):
        wanted = column.is_not(None) if numbers is None else column.in_(numbers)
        for number, count in connection.execute(
            select(column, func.count()).where(wanted, *conditions).group_by(column)
        ):
            counts[number] += count
    return counts


def tombstones_in(connection: Connection, number: int) -> list[Tombstone]:
    query = select(tombstones.c.tag, tombstones.c.version).where(tombstones.c.pack == number)
    return [Tombstone(*row) for row in connection.execute(query)]


def retire_unused(connection: Connection, numbers: Collection[int]) -> int:
    """Retire those of these packs that nothing refers to. Returns how many."""
    used, commit = references(connection, numbers), state(connection).last_commit
    return sum(
        transition(connection, number, State.LIVE, State.RETIRED, commit=commit)
        for number in numbers
        if not used[number]
    )


def purge_history(connection: Connection, before: float) -> None:
    """Drop the rows that were removed by that time, and the snapshots that need them."""
    commit = connection.scalar(select(func.max(packs.c.commit)).where(packs.c.time <= before)) or 0
    old = images.c.removed.is_not(None) & (images.c.removed <= commit)
    newest = connection.scalar(select(func.max(images.c.removed)).where(old))
    if newest is not None:
        set_state(connection, oldest_snapshot=max(newest, state(connection).oldest_snapshot))
        connection.execute(images.delete().where(old))


def mark_erased(connection: Connection, row: PackRow) -> None:
    transition(connection, row.pack.number, row.state, State.ERASED)
    connection.execute(reservations.delete().where(reservations.c.pack == row.pack.number))
