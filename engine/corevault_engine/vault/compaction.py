"""`compact`: rewrite the packs that hold dead entries or are small, then erase what is no longer needed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from corevault_engine.catalog import journal, lookup, packs
from corevault_engine.catalog.database import state
from corevault_engine.catalog.entries import Entry, Tombstone
from corevault_engine.catalog.packs import PackRow, State
from corevault_engine.errors import Conflict, Unavailable
from corevault_engine.parallel import batches
from corevault_engine.results import CompactReport
from corevault_engine.vault import committing, packing, reading
from corevault_engine.vault.erasing import erase
from corevault_engine.vault.health import Progress
from corevault_engine.vault.inventory import Inventory, open_found, take_inventory
from corevault_engine.vault.mending import restore, survey
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.shards import mask
from corevault_engine.vault.status import check_stores

GRACE_SECONDS = 24 * 3600

_Carried = tuple[Entry, bytes] | Tombstone


def compact(vault: OpenVault, *, now: bool = False, advance: Progress = lambda _: None) -> CompactReport:
    """With `now`, retired packs are erased at once instead of after a day. `advance` counts packs read."""
    began, report = time.time(), CompactReport()
    inventory = checked_inventory(vault)
    _settle(vault, inventory, began, report)
    _Rewrite(vault, report, advance).run()
    erase(vault, inventory, time.time() - (0 if now else GRACE_SECONDS), report)
    return report


def checked_inventory(vault: OpenVault) -> Inventory:
    """Refuses if the stores know more than the catalog, or too few of them answer to tell."""
    keys = list(vault.keyring.reload(vault.current_key().id).values())
    inventory = take_inventory(vault.shards, keys, check_stores(vault).failures)
    listed, scheme = vault.scheme.total - len(inventory.unlisted), vault.scheme
    needed = max(scheme.quorum, scheme.total - scheme.quorum + 1)  # to write, and to see every write
    if listed < needed:
        raise vault.stores.shortage(
            f"Only {listed} of {scheme.total} stores answered, and {needed} are needed.",
            inventory.unlisted,
            "Nothing was changed. Bring one back, then run the command again.",
        )
    with vault.catalog.reading() as connection:  # after listing: a pack is registered before it is written
        known = {row.pack.id: row for row in packs.in_states(connection, *State)}
    for pack_id, found in inventory.packs.items():
        if pack_id not in known or (
            known[pack_id].state == State.UNREAD and open_found(vault.shards, found, 0)
        ):
            raise Conflict(
                "The stores hold a pack that this catalog lacks, so the catalog is out of date. "
                "Nothing was changed. Make a new one with `corevault recover`."
            )
    return inventory


def _settle(vault: OpenVault, inventory: Inventory, listed_at: float, report: CompactReport) -> None:
    """Decide the packs whose writers can no longer commit.

    A restored catalog shows an acknowledged pack as pending, so one that can be read is kept.
    """
    with vault.catalog.reading() as connection:
        pending, key_id = packs.in_states(connection, State.PENDING), state(connection).key_id
    present, quorum, unsettled = set(vault.stores.positions) - set(inventory.unlisted), vault.scheme.quorum, 0
    for row in pending:
        if row.time > listed_at and row.pack.key_id == key_id:
            unsettled += 1
            continue
        found = inventory.packs.get(row.pack.id)
        if found and (opened := open_found(vault.shards, found, row.pack.number)):
            pack, manifest = opened
            faulty = survey(vault.shards, pack, present).faulty
            checked, written = restore(vault.shards, pack, present, faulty)
            sound = present - faulty | set(written.values)
            if min(checked.good) >= vault.scheme.needed and len(sound) >= quorum:
                with vault.catalog.writing() as connection:
                    journal.adopt(connection, pack, manifest, mask(set(vault.stores.positions) - sound))
                continue
        if inventory.may_have_had(row.pack.id, quorum):
            unsettled += 1
        else:
            with vault.catalog.writing() as connection:
                journal.abort(connection, row.pack)
    if unsettled:
        report.left_behind.append(
            f"Unfinished writes: {unsettled}. A later `compact` settles them, once their time is up "
            "and their stores answer."
        )


@dataclass
class _Rewrite:
    vault: OpenVault
    report: CompactReport
    advance: Progress
    drained: list[int] = field(default_factory=list)  # sources whose entries are all on their way out

    def run(self) -> None:
        for batch in batches(
            self._carried(self._sources()), _size, packing.TARGET_BYTES, packing.MAX_ENTRIES
        ):
            self._write(batch)
            self._retire()
        self._retire()

    def _sources(self) -> list[PackRow]:
        with self.vault.catalog.reading() as connection:
            live = packs.in_states(connection, State.LIVE)
            used, key_id = packs.references(connection), state(connection).key_id
        half = packing.TARGET_BYTES // 2 // self.vault.scheme.needed
        stale = {row for row in live if used[row.pack.number] < row.entries or row.pack.key_id != key_id}
        small = {row for row in live if row.pack.shard_size < half and row.entries < packing.MAX_ENTRIES // 2}
        return sorted(stale | small if len(stale | small) > 1 else stale)

    def _carried(self, sources: Sequence[PackRow]) -> Iterator[_Carried]:
        numbers = {row.pack.number for row in sources}
        for pack, *_ in sources:
            with self.vault.catalog.reading() as connection:
                images = lookup.in_pack(connection, pack.number)
                tombstones = packs.tombstones_in(connection, pack.number)
            yield from tombstones
            # A record that moves takes its newest label along.
            yield from (
                (image.entry._replace(details=None), b"") for image in images if image.pack not in numbers
            )
            for run in reading.runs(self.vault, (image for image in images if image.pack == pack.number)):
                try:
                    yield from reading.read_run(self.vault, run)
                except Unavailable:
                    self.report.left_behind.append(
                        "A pack could not be read whole, and was kept. `corevault verify` names its images."
                    )
                    break
            self.drained.append(pack.number)
            self.advance(1)

    def _write(self, batch: list[_Carried]) -> None:
        tombstones = [item for item in batch if isinstance(item, Tombstone)]
        # A name that was written again meanwhile may come twice, and a pack holds it once.
        entries = (item for item in batch if not isinstance(item, Tombstone))
        records = list({entry[:2]: (entry, record) for entry, record in entries}.values())
        with self.vault.catalog.writing() as connection:
            pack, _ = committing.reserve(self.vault, connection, {}, sum(map(_size, batch)))
        if committing.write_and_commit(self.vault, pack, records, tombstones) is None:
            raise Unavailable(
                "A new pack was overtaken or ran out of time. Nothing was lost; run the command again."
            )
        self.report.written += 1

    def _retire(self) -> None:
        for numbers in batches(self.drained, lambda _: 0, 1, packing.MAX_ENTRIES):
            with self.vault.catalog.writing() as connection:
                self.report.retired += packs.retire_unused(connection, numbers)
        self.drained.clear()


def _size(item: _Carried) -> int:
    if isinstance(item, Tombstone):
        return 0
    entry, record = item
    return len(record) + packing.described_size(entry.name, entry.metadata)
