"""The last step of `compact`: deleting packs from the stores, and old names from the catalog."""

import time
from collections.abc import Sequence
from functools import partial

from corevault_engine.catalog import packs
from corevault_engine.catalog.database import set_state, state
from corevault_engine.catalog.packs import PackRow, State
from corevault_engine.parallel import batches
from corevault_engine.results import CompactReport
from corevault_engine.stores.protocol import StoreError
from corevault_engine.stores.quorum import BASE_SECONDS
from corevault_engine.vault.inventory import Inventory
from corevault_engine.vault.opened import OpenVault

DELETIONS_PER_ROUND = 100


def erase(vault: OpenVault, inventory: Inventory, retired_before: float, report: CompactReport) -> None:
    with vault.catalog.writing() as connection:
        packs.purge_history(connection, retired_before)  # first, so that readers fail for the right reason
        rows = packs.in_states(connection, State.ABORTED, State.RETIRED, State.ERASED)
        now = state(connection)
    report.waiting = sum(row.state == State.RETIRED and row.time > retired_before for row in rows)
    due = [row for row in rows if _is_due(row, inventory, retired_before)]

    away = dict(inventory.unlisted)
    for batch in batches(due, lambda _: 0, 1, DELETIONS_PER_ROUND):
        away |= vault.stores.ask_all(
            partial(_delete_shards, vault, batch),
            seconds=BASE_SECONDS + len(batch),
            positions=set(vault.stores.positions) - set(away),
        ).failures
        if not away:
            with vault.catalog.writing() as connection:
                for row in batch:
                    packs.mark_erased(connection, row)
            report.erased += len(batch)
    _tidy_stores(vault, inventory, away, report)
    if now.scrubbed < now.oldest_snapshot:
        vault.catalog.scrub()
        with vault.catalog.writing() as connection:
            set_state(connection, scrubbed=now.oldest_snapshot)


def _is_due(row: PackRow, inventory: Inventory, retired_before: float) -> bool:
    if row.state == State.ERASED:
        return row.pack.id in inventory.packs  # a stalled writer's shard has landed since
    return row.state == State.ABORTED or row.time <= retired_before


def _delete_shards(vault: OpenVault, rows: Sequence[PackRow], position: int) -> None:
    for pack, *_ in rows:
        vault.stores[position].delete(vault.keyring[pack.key_id].shard_name(pack.id, position))


def _tidy_stores(
    vault: OpenVault, inventory: Inventory, away: dict[int, StoreError], report: CompactReport
) -> None:
    """Delete the files of cut-off writes, and say where deleted bytes may live on."""
    with vault.catalog.reading() as connection:
        busy = [row.pack for row in packs.in_states(connection, State.PENDING) if row.time > time.time()]

    def tidy(position: int) -> bool:
        in_use = [vault.keyring[pack.key_id].shard_name(pack.id, position) for pack in busy]
        for name, *_ in inventory.partial_files[position]:
            if not any(shard.startswith(name.partition(".")[0]) for shard in in_use):
                vault.stores[position].delete(name)
        return vault.stores[position].keeps_versions()

    answers = vault.stores.ask_all(
        tidy, seconds=10 * BASE_SECONDS, positions=set(vault.stores.positions) - set(away)
    )
    notes = {at: f"is away ({failure}); its deletions stay queued" for at, failure in away.items()}
    notes |= {at: f"may keep old versions ({failure})" for at, failure in answers.failures.items()}
    notes |= {
        at: "keeps old versions: expire them in the bucket" for at, kept in answers.values.items() if kept
    }
    report.left_behind += [
        f"{vault.stores[position].location} {note}." for position, note in sorted(notes.items())
    ]
