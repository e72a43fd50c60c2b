"""Shards that a stalled writer lands after a rotation has dropped their key.

Without that key their names look like another program's, so the catalog keeps the names.
"""

from collections import defaultdict
from functools import partial

from sqlalchemy import BigInteger, Column, Connection, LargeBinary, MetaData, Table, inspect, select

from corevault_engine.catalog import packs, schema
from corevault_engine.catalog.database import state
from corevault_engine.catalog.packs import State
from corevault_engine.parallel import batches
from corevault_engine.stores.protocol import StoreError
from corevault_engine.stores.quorum import BASE_SECONDS
from corevault_engine.vault.inventory import Inventory
from corevault_engine.vault.opened import OpenVault

NAMES_AT_ONCE = 1000

# Made by a catalog's first rotation.
_old_names = Table(
    "old_shard_names",
    MetaData(),
    Column("name", LargeBinary, primary_key=True),
    Column("pack", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)


def keep_names(vault: OpenVault, connection: Connection) -> None:
    """Those of every pack under a key that is on its way out. Commit this before the key is dropped."""
    _old_names.create(connection, checkfirst=True)
    current = state(connection).key_id
    keys = {key_id: key for key_id, key in vault.keyring.reload(current).items() if key_id != current}
    kept = set(connection.scalars(select(_old_names.c.pack).distinct()))
    rows = (
        {"name": bytes.fromhex(keys[pack.key_id].shard_name(pack.id, position)), "pack": pack.number}
        for pack, *_ in packs.in_states(connection, *State)
        if pack.key_id in keys and pack.number not in kept
        for position in vault.stores.positions
    )
    for batch in batches(rows, lambda _: 0, 1, NAMES_AT_ONCE):
        connection.execute(_old_names.insert(), batch)


def erase(vault: OpenVault, inventory: Inventory) -> tuple[int, dict[int, StoreError]]:
    """Returns how many packs had such shards, and the stores that may still have theirs."""
    late: defaultdict[int, dict[str, int]] = defaultdict(dict)
    with vault.catalog.reading() as connection:
        for position, names in inventory.unclaimed.items():
            if names and inspect(connection).has_table(_old_names.name):
                late[position] = _of_erased_packs(connection, names)
    numbers = {number for found in late.values() for number in found.values()}
    if not numbers:
        return 0, {}
    answers = vault.stores.ask_all(
        partial(_delete, vault, late), seconds=BASE_SECONDS + len(numbers), positions=late
    )
    return 0 if answers.failures else len(numbers), answers.failures


def _of_erased_packs(connection: Connection, names: list[str]) -> dict[str, int]:
    erased = (schema.packs.c.number == _old_names.c.pack) & (schema.packs.c.state == State.ERASED)
    query = select(_old_names).join(schema.packs, erased)
    return {
        name.hex(): number
        for batch in batches(map(bytes.fromhex, names), lambda _: 0, 1, NAMES_AT_ONCE)
        for name, number in connection.execute(query.where(_old_names.c.name.in_(batch)))
    }


def _delete(vault: OpenVault, late: dict[int, dict[str, int]], position: int) -> None:
    for name in late[position]:
        vault.stores[position].delete(name)
