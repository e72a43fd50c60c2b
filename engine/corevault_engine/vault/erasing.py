"""The last step of `compact`: deleting packs from the stores, and old names from the catalog."""

import time
from collections.abc import Collection, Sequence
from functools import partial

from corevault_engine.catalog import packs
from corevault_engine.catalog.database import set_state, state
from corevault_engine.catalog.entries import Pack
from corevault_engine.catalog.packs import PackRow, State
from corevault_engine.parallel import batches
from corevault_engine.results import CompactReport
from corevault_engine.stores.quorum import BASE_SECONDS
from corevault_engine.vault import late_shards
from corevault_engine.vault.inventory import Inventory
from corevault_engine.vault.opened import OpenVault

DELETIONS_PER_ROUND = 100


class Erasure:
    """`lost` are live packs with too few shards. Retired packs are kept for `grace` seconds."""

    def __init__(
        self,
        vault: OpenVault,
        inventory: Inventory,
        lost: Collection[int],
        grace: float,
        report: CompactReport,
    ) -> None:
        self._vault, self._inventory, self._report = vault, inventory, report
        self._lost, self._grace = lost, grace
        self._away = dict(inventory.unlisted)
        self._done: set[int] = set()
        self._held = 0

    def erase_packs(self) -> int:
        """Returns how many retired packs it deleted, from the stores that answer."""
        vault, before = self._vault, time.time() - self._grace
        with vault.catalog.writing() as connection:
            packs.purge_history(connection, before)  # first, so that readers fail for the right reason
            rows = packs.in_states(connection, State.ABORTED, State.RETIRED, State.ERASED)
            in_danger = any(row.pack.number in self._lost for row in packs.in_states(connection, State.LIVE))
        self._report.waiting = sum(row.state == State.RETIRED and row.time > before for row in rows)
        due = [row for row in rows if row.pack.number not in self._done and self._is_due(row, before)]
        retired = sum(row.state == State.RETIRED for row in due)
        self._held = retired if in_danger else 0
        if in_danger:  # a retired pack may be the last copy, as when another catalog has erased its successor
            due = [row for row in due if row.state != State.RETIRED]
        for batch in batches(due, lambda _: 0, 1, DELETIONS_PER_ROUND):
            self._erase(batch)
        return retired - self._held

    def finish(self) -> None:
        """Erase what is due, and say where deleted bytes may live on."""
        self.erase_packs()
        late, failures = late_shards.erase(self._vault, self._inventory)
        self._report.erased += late
        self._away |= failures
        notes = self._report.left_behind
        if self._held:
            notes.append(
                f"Retired packs that were kept because a live one is lost: {self._held}. "
                "`corevault recover` may find its images in them."
            )
        with self._vault.catalog.reading() as connection:
            unread = [row.pack.id for row in packs.in_states(connection, State.UNREAD)]
        if damaged := sum(
            self._inventory.most_shards(pack_id) >= self._vault.scheme.needed for pack_id in unread
        ):
            notes.append(
                f"Packs of unknown content that were kept: {damaged}. `corevault key rotate` erases them."
            )
        notes += self._tidy_stores()
        if not self._scrub_catalog():
            notes.append(
                "A reader is holding the catalog's old pages. Run the command again once it is done."
            )

    def _is_due(self, row: PackRow, retired_before: float) -> bool:
        if row.state == State.ERASED:
            return row.pack.id in self._inventory.packs  # a stalled writer's shard has landed since
        return row.state == State.ABORTED or row.time <= retired_before

    def _erase(self, rows: Sequence[PackRow]) -> None:
        self._away |= self._vault.stores.ask_all(
            partial(self._delete_shards, rows), seconds=BASE_SECONDS + len(rows), positions=self._present()
        ).failures
        self._done.update(row.pack.number for row in rows)
        if not self._away:
            with self._vault.catalog.writing() as connection:
                for row in rows:
                    packs.mark_erased(connection, row)
            self._report.erased += len(rows)

    def _delete_shards(self, rows: Sequence[PackRow], position: int) -> None:
        for row in rows:
            self._vault.stores[position].delete(self._shard_name(row.pack, position))

    def _tidy_stores(self) -> list[str]:
        """Delete the files of cut-off writes. Returns a note for each store that may keep deleted bytes."""
        stores = self._vault.stores
        with self._vault.catalog.reading() as connection:
            busy = [row.pack for row in packs.in_states(connection, State.PENDING) if row.time > time.time()]

        def tidy(position: int) -> bool:
            in_use = [self._shard_name(pack, position) for pack in busy]
            for name, *_ in self._inventory.partial_files[position]:
                if not any(shard.startswith(name.partition(".")[0]) for shard in in_use):
                    stores[position].delete(name)
            return stores[position].keeps_versions()

        answers = stores.ask_all(tidy, seconds=10 * BASE_SECONDS, positions=self._present())
        notes = {at: f"is away ({failure}); its deletions stay queued" for at, failure in self._away.items()}
        notes |= {at: f"may keep old versions ({failure})" for at, failure in answers.failures.items()}
        notes |= {
            at: "keeps old versions: expire them in the bucket" for at, kept in answers.values.items() if kept
        }
        return [f"{stores[position].location} {note}." for position, note in sorted(notes.items())]

    def _scrub_catalog(self) -> bool:
        catalog = self._vault.catalog
        with catalog.reading() as connection:
            now = state(connection)
        if now.scrubbed < now.oldest_snapshot:
            if not catalog.scrub():
                return False
            with catalog.writing() as connection:
                set_state(connection, scrubbed=now.oldest_snapshot)
        return True

    def _present(self) -> set[int]:
        return set(self._vault.stores.positions) - set(self._away)

    def _shard_name(self, pack: Pack, position: int) -> str:
        return self._vault.keyring[pack.key_id].shard_name(pack.id, position)
