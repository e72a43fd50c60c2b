"""`verify` and `repair`."""

from collections.abc import Callable, Collection

from corevault_engine.catalog import lookup, packs
from corevault_engine.catalog.entries import Pack
from corevault_engine.catalog.packs import PackRow, State
from corevault_engine.dispersal.layout import Layout
from corevault_engine.errors import Unavailable, WrongKey
from corevault_engine.parallel import ordered_map
from corevault_engine.results import HealthReport, StoreDamage
from corevault_engine.stores.protocol import StoreError
from corevault_engine.vault import remarking
from corevault_engine.vault.inventory import Inventory, take_inventory
from corevault_engine.vault.markers import BadMarker, unreachable
from corevault_engine.vault.mending import Survey, restore, survey
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.shards import mask
from corevault_engine.vault.staleness import count_unknown
from corevault_engine.vault.status import check_stores

Progress = Callable[[int], None]


def verify(vault: OpenVault, *, quick: bool = False, advance: Progress = lambda _: None) -> HealthReport:
    """Authenticate every piece of every shard; or, if `quick`, only list them. `advance` counts packs."""
    problems = check_stores(vault).failures
    remarking.note_file_systems(vault, problems)
    return _Inspection(vault, problems, quick, mend=False).run(advance)


def repair(
    vault: OpenVault, *, quick: bool = False, advance: Progress = lambda _: None, named: Collection[int] = ()
) -> HealthReport:
    """Rebuild what `verify` would find. The report has what was rebuilt and what is left.

    An empty folder on another file system than its store was is filled only if its position is `named`.
    """
    vault.current_key()
    problems = check_stores(vault).failures
    if problems and (unmarked := remarking.markable(vault, problems, named)):
        # Once it has a marker a wiped store counts, so the catalog first learns what it lacks.
        blank = dict.fromkeys(unmarked, BadMarker())
        _Inspection(vault, problems | blank, quick=True, mend=False).run(lambda _: None)
        remarking.mark(vault, unmarked)
        problems = check_stores(vault).failures
    remarking.note_file_systems(vault, problems)
    return _Inspection(vault, problems, quick, mend=True).run(advance)


class _Inspection:
    def __init__(self, vault: OpenVault, problems: dict[int, StoreError], quick: bool, mend: bool) -> None:
        self._vault, self._quick, self._mend = vault, quick, mend
        keys = vault.marker_keys()
        with vault.catalog.reading() as connection:  # before listing, so that each was complete by then
            self._rows = packs.in_states(connection, State.LIVE)
        self._inventory: Inventory = take_inventory(vault.shards, keys, unreachable(problems))
        self._problems = problems | self._inventory.unlisted
        self._present = set(vault.stores.positions) - set(self._inventory.unlisted)

    def run(self, advance: Progress) -> HealthReport:
        report = HealthReport([StoreDamage(store.location) for store in self._vault.stores.stores])
        for row, found, rebuilt in ordered_map(
            self._inspect, self._rows, size=lambda row: row.pack.shard_size * 4
        ):
            advance(1)
            if found is None:
                continue
            report.packs += 1
            for position, store in enumerate(report.stores):
                store.missing += position in found.missing
                store.damaged += position in found.damaged or position in found.failed
                store.rebuilt += position in rebuilt
            self._name_images(row.pack, found.good, report)
        report.unknown_packs = count_unknown(self._vault, self._inventory)
        for position, problem in self._problems.items():
            report.stores[position].problem = str(problem)
        return report

    def _inspect(self, row: PackRow) -> tuple[PackRow, Survey | None, Collection[int]]:
        """The survey is None if `compact` has replaced the pack meanwhile."""
        vault, pack, present = self._vault, row.pack, set(self._present)
        rebuilt: Collection[int] = ()
        try:
            found = self._survey(row, present)
            if self._mend and (targets := found.faulty - set(self._problems)) and self._is_live(pack):
                _, written = restore(vault.shards, pack, present, targets)
                self._problems.update(written.failures)
                found, rebuilt = survey(vault.shards, pack, present), set(written.values)
        except (Unavailable, WrongKey):  # a rotation has dropped its key
            if self._is_live(pack):
                raise
            return row, None, ()
        if found.faulty and not self._is_live(pack):
            return row, None, ()
        self._drop_silent_stores(found)
        unknown = ~mask(present - set(found.failed))
        missing = row.missing & unknown | mask(found.missing | found.damaged)
        if missing != row.missing:
            with vault.catalog.writing() as connection:
                packs.set_missing(connection, pack.number, missing)
        return row, found, rebuilt

    def _survey(self, row: PackRow, present: set[int]) -> Survey:
        pack, sizes = row.pack, self._inventory.holders(row.pack.id)
        whole = {position for position in present if sizes.get(position) == pack.shard_size}
        # A listing cannot clear a shard that an earlier reading found damaged.
        if not self._quick or row.missing & mask(whole):
            found = survey(self._vault.shards, pack, present)
            found.damaged |= present & set(sizes) - whole - found.missing  # bytes may follow the last piece
            return found
        good = [len(whole)] * Layout(self._vault.scheme, pack.shard_size).block_count
        return Survey(good, present - set(sizes), present & set(sizes) - whole)

    def _drop_silent_stores(self, found: Survey) -> None:
        """A store that has gone away would otherwise cost a time-out for every pack."""
        gone = self._vault.stores.ask_all(self._vault.shards.marker, positions=found.failed).failures
        for position, problem in gone.items():
            if not isinstance(problem, BadMarker):
                self._problems[position] = problem
                self._present.discard(position)

    def _is_live(self, pack: Pack) -> bool:
        with self._vault.catalog.reading() as connection:
            return packs.by_number(connection, pack.number).state == State.LIVE

    def _name_images(self, pack: Pack, good: list[int], report: HealthReport) -> None:
        scheme = self._vault.scheme
        if min(good) == scheme.total:
            return
        report.lost_packs += min(good) < scheme.needed
        with self._vault.catalog.reading() as connection:
            entries = [
                image.entry for image in lookup.in_pack(connection, pack.number) if image.pack == pack.number
            ]
        layout = Layout(scheme, pack.shard_size)
        for entry in entries:
            blocks = layout.blocks(entry.start, entry.start + entry.length)
            least = min((good[block] for block in blocks), default=scheme.total)
            if least < scheme.total:
                (report.lost if least < scheme.needed else report.at_risk).add(entry.dataset, entry.name)
