"""Finding images in the catalog, and fetching their records from the stores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

from corevault_engine.catalog import lookup
from corevault_engine.catalog.database import state
from corevault_engine.catalog.entries import Entry, Image, Pack
from corevault_engine.dispersal.layout import Layout
from corevault_engine.errors import NotFound, Unavailable, WrongKey
from corevault_engine.parallel import ordered_map
from corevault_engine.results import DatasetInfo, ImageInfo, Stored
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.vault.opened import OpenVault

RUN_BYTES = 1 << 20
READ_THREADS = 4


class Run(NamedTuple):
    """Records in neighbouring blocks, which one request to each of k stores can fetch."""

    pack: Pack
    entries: list[Entry]

    @property
    def size(self) -> int:
        return self.entries[-1].start + self.entries[-1].length - self.entries[0].start


def to_info(entry: Entry) -> ImageInfo:
    assert entry.details
    kind, format, shape, dtype, orientation, _, psnr, source_size, _, _, score = entry.details
    described = entry.label, entry.metadata, entry.label_file
    facts = kind, format, shape, dtype, orientation, psnr, entry.length, source_size
    return ImageInfo(entry.name, *facts, *described, score, entry.version)


def not_found(dataset: str, name: str) -> NotFound:
    return NotFound(f"There is no {name!r} in the dataset {dataset!r}.")


def datasets(vault: OpenVault) -> list[DatasetInfo]:
    with vault.catalog.reading() as connection:
        return lookup.dataset_totals(connection)


def info(vault: OpenVault, selection: Selection, name: str) -> ImageInfo:
    return to_info(_find(vault, selection, [name])[0].entry)


def page(vault: OpenVault, selection: Selection, after: str, limit: int) -> list[ImageInfo]:
    with vault.catalog.reading() as connection:
        return [to_info(image.entry) for image in lookup.page(connection, selection, after, limit)]


def labels(vault: OpenVault, selection: Selection) -> list[str | int | None]:
    with vault.catalog.reading() as connection:
        return lookup.labels(connection, selection)


def plan(vault: OpenVault, selection: Selection) -> Plan:
    """The selection's parts, as of now unless it has a snapshot already."""
    with vault.catalog.reading() as connection:
        if selection.snapshot is None:
            selection = replace(selection, snapshot=state(connection).last_commit)
        return Plan(selection, lookup.parts(connection, selection))


def fetch(vault: OpenVault, selection: Selection, names: Sequence[str]) -> list[Stored]:
    """In the order of `names`, of which there may be some thousands."""
    images = _find(vault, selection, names)
    while True:
        try:
            found = {stored.info.name: stored for stored in _read(vault, list(runs(vault, images)))}
        except (Unavailable, WrongKey):
            # `compact --now` or a rotation may have moved them since they were looked up.
            before, images = images, _find(vault, selection, names)
            if images == before and not vault.follow_config():
                raise
        else:
            return [found[name] for name in names]


def stream(vault: OpenVault, selection: Selection, slices: Iterable[Slice]) -> Iterator[Stored]:
    """The records of each slice in turn, fetched a little ahead."""

    def slice_runs(wanted: Slice) -> Iterator[Run]:
        with vault.catalog.reading() as connection:
            images = lookup.in_slice(connection, selection, wanted)
        return runs(vault, images)

    vault.follow_config()
    try:
        yield from _read(vault, chain.from_iterable(map(slice_runs, slices)))
    except (Unavailable, WrongKey):
        with vault.catalog.reading() as connection:
            lookup.check_snapshot(connection, selection)
        raise


def runs(vault: OpenVault, images: Iterable[Image]) -> Iterator[Run]:
    """In storage order."""
    placed = sorted(((image.pack, image.entry) for image in images if image.pack), key=_place)
    for number, pairs in groupby(placed, key=lambda pair: pair[0]):
        pack = vault.committed_pack(number)
        block_size = Layout(vault.scheme, pack.shard_size).block_size
        run: list[Entry] = []
        for _, entry in pairs:
            if run:
                last_block = (run[-1].start + run[-1].length - 1) // block_size
                if entry.start // block_size > last_block + 1 or entry.start - run[0].start >= RUN_BYTES:
                    yield Run(pack, run)
                    run = []
            run.append(entry)
        yield Run(pack, run)


def read_run(vault: OpenVault, run: Run) -> list[tuple[Entry, bytes]]:
    first = run.entries[0].start
    data = vault.shards.read(run.pack, first, first + run.size)
    return [(entry, data[entry.start - first : entry.start - first + entry.length]) for entry in run.entries]


def _read(vault: OpenVault, wanted: Iterable[Run]) -> Iterator[Stored]:
    failures: list[Unavailable] = []

    def read(run: Run) -> list[Stored]:
        if failures:  # the reader would wait out another deadline, for runs that it will never take
            raise failures[0]
        try:
            return [Stored(to_info(entry), record) for entry, record in read_run(vault, run)]
        except Unavailable as error:
            failures.append(error)
            raise

    if isinstance(wanted, list) and len(wanted) == 1:
        return iter(read(wanted[0]))
    return chain.from_iterable(ordered_map(read, wanted, threads=READ_THREADS, size=lambda run: 3 * run.size))


def _place(pair: tuple[int, Entry]) -> tuple[int, int, int]:
    return pair[0], pair[1].start, pair[1].length


def _find(vault: OpenVault, selection: Selection, names: Sequence[str]) -> list[Image]:
    images = lookup.by_names(vault.catalog, selection, names)
    if absent := set(names) - {image.entry.name for image in images}:
        raise not_found(selection.dataset, min(absent))
    return images
