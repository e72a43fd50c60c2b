"""The middle step of `compact`: copying what still matters out of some packs, and retiring them."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from corevault_engine.catalog import lookup, packs
from corevault_engine.catalog.database import state
from corevault_engine.catalog.entries import Entry, Tombstone
from corevault_engine.catalog.packs import State
from corevault_engine.errors import Unavailable
from corevault_engine.parallel import batches
from corevault_engine.results import CompactReport
from corevault_engine.vault import committing, packing, reading
from corevault_engine.vault.health import Progress
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.status import check_stores

ATTEMPTS = 5

_Carried = tuple[Entry, bytes] | Tombstone


class Rewrite:
    """Takes the packs that hold dead entries, have an old key, have lost blocks, or are small."""

    def __init__(
        self, vault: OpenVault, lost: Collection[int], report: CompactReport, advance: Progress
    ) -> None:
        self._vault, self._report, self._advance = vault, report, advance
        with vault.catalog.reading() as connection:
            live = packs.in_states(connection, State.LIVE)
            used, key_id = packs.references(connection), state(connection).key_id
        quarter = packing.TARGET_BYTES // 4 // vault.scheme.needed
        self._stale, small = set(), set()
        for pack, _, _, entries, _ in live:
            if used[pack.number] < entries or pack.key_id != key_id or pack.number in lost:
                self._stale.add(pack.number)
            elif pack.shard_size < quarter and entries < packing.MAX_ENTRIES // 4:
                small.add(pack.number)
        self._sources = self._stale | small if self._stale or len(small) > 1 else set()
        self._drained: list[int] = []  # sources whose entries are all on their way out

    def run(self) -> None:
        """Can be run again after a failure."""
        self._drained = []
        self._retire(self._sources)  # some may need no copying, and so no room
        carried = chain.from_iterable(map(self._carried, sorted(self._sources & self._live())))
        for batch in batches(carried, _size, packing.TARGET_BYTES, packing.MAX_ENTRIES):
            self._write(batch)
            self._retire(self._drained)
            self._drained.clear()
        self._retire(self._sources)  # a relabelling's pack is needed until its record has moved
        if kept := self._stale & self._live():
            self._report.left_behind.append(
                f"Packs that could not be read whole, and were kept: {len(kept)}. `corevault verify` names "
                "their lost images: put those again or delete them, then run the command again."
            )

    def _live(self) -> set[int]:
        with self._vault.catalog.reading() as connection:
            return {row.pack.number for row in packs.in_states(connection, State.LIVE)}

    def _carried(self, number: int) -> Iterator[_Carried]:
        vault = self._vault
        with vault.catalog.reading() as connection:
            images, tombstones = lookup.in_pack(connection, number), packs.tombstones_in(connection, number)
        yield from tombstones
        for image in images:
            if image.pack not in self._sources:  # a record that moves takes its newest label along
                yield image.entry._replace(details=None), b""
        for run in reading.runs(vault, reading.places(image for image in images if image.pack == number)):
            try:
                yield from reading.read_run(vault, run)
            except Unavailable:
                if len(check_stores(vault).values) < vault.scheme.quorum:
                    raise
        self._drained.append(number)
        self._advance(1)

    def _write(self, batch: list[_Carried]) -> None:
        tombstones = [item for item in batch if isinstance(item, Tombstone)]
        # A name that was written again meanwhile may come twice, and a pack holds it once.
        entries = (item for item in batch if not isinstance(item, Tombstone))
        records = list({entry[:2]: (entry, record) for entry, record in entries}.values())
        for _ in range(ATTEMPTS):
            with self._vault.catalog.writing() as connection:
                pack, _ = committing.reserve(self._vault, connection, {}, sum(map(_size, batch)))
            if committing.write_and_commit(self._vault, pack, records, tombstones) is not None:
                self._report.written += 1
                return
        raise Unavailable(
            f"A new pack was overtaken or ran out of time {ATTEMPTS} times. "
            "Nothing was lost; run the command again."
        )

    def _retire(self, numbers: Iterable[int]) -> None:
        for some in batches(numbers, lambda _: 0, 1, packing.MAX_ENTRIES):
            with self._vault.catalog.writing() as connection:
                self._report.retired += packs.retire_unused(connection, some)


def _size(item: _Carried) -> int:
    if isinstance(item, Tombstone):
        return 0
    entry, record = item
    return len(record) + packing.described_size(entry.name, entry.metadata)
