"""Finding images in the catalog, and fetching their records from the stores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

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

T = TypeVar("T")
Place = tuple[int, int, int, T]  # a record's pack, start and length, and what the caller knows it by

_POSITION = itemgetter(0, 1, 2)


class Run(NamedTuple, Generic[T]):
    """Records in neighbouring blocks, which one request to each of k stores can fetch."""

    pack: Pack
    places: list[Place[T]]

    @property
    def size(self) -> int:
        return self.places[-1][1] + self.places[-1][2] - self.places[0][1]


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
            records = _read(vault, list(runs(vault, places(images))))
            found = {entry.name: Stored(to_info(entry), record) for entry, record in records}
        except (Unavailable, WrongKey):
            # `compact --now` or a rotation may have moved them since they were looked up.
            before, images = images, _find(vault, selection, names)
            if images == before and not vault.follow_config():
                raise
        else:
            return [found[name] for name in names]


def stream(vault: OpenVault, selection: Selection, slices: Iterable[Slice]) -> Iterator[Stored]:
    """The records of each slice in turn, fetched a little ahead."""

    def slice_runs(wanted: Slice) -> Iterator[Run[lookup.Row]]:
        with vault.catalog.reading() as connection:
            return runs(vault, lookup.in_slice(connection, selection, wanted))

    vault.follow_config()
    try:
        # Rows stay plain tuples while they wait: thousands of objects would set off the cycle collector.
        for row, record in _read(vault, chain.from_iterable(map(slice_runs, slices))):
            yield Stored(to_info(lookup.to_image(row).entry), record)
    except (Unavailable, WrongKey):
        with vault.catalog.reading() as connection:
            lookup.check_snapshot(connection, selection)
        raise


def places(images: Iterable[Image]) -> list[Place[Entry]]:
    return [(pack, entry.start, entry.length, entry) for entry, pack, _, _ in images if pack]


def runs(vault: OpenVault, wanted: Iterable[Place[T]]) -> Iterator[Run[T]]:
    """In storage order."""
    for number, in_pack in groupby(sorted(wanted, key=_POSITION), key=itemgetter(0)):
        pack = vault.committed_pack(number)
        block_size = Layout(vault.scheme, pack.shard_size).block_size
        run: list[Place[T]] = []
        last_block = 0
        for place in in_pack:
            _, start, length, _ = place
            if run and (start // block_size > last_block + 1 or start - run[0][1] >= RUN_BYTES):
                yield Run(pack, run)
                run = []
            run.append(place)
            last_block = (start + length - 1) // block_size
        yield Run(pack, run)


def read_run(vault: OpenVault, run: Run[T]) -> Iterator[tuple[T, bytes]]:
    """Fetches at once, and cuts each record out as it is taken."""
    first = run.places[0][1]
    data = vault.shards.read(run.pack, first, first + run.size)
    return ((known, data[start - first : start - first + length]) for _, start, length, known in run.places)


def _read(vault: OpenVault, wanted: Iterable[Run[T]]) -> Iterator[tuple[T, bytes]]:
    failures: list[Unavailable] = []

    def read(run: Run[T]) -> Iterator[tuple[T, bytes]]:
        if failures:  # the reader would wait out another deadline, for runs that it will never take
            raise failures[0]
        try:
            return read_run(vault, run)
        except Unavailable as error:
            failures.append(error)
            raise

    if isinstance(wanted, list) and len(wanted) == 1:
        return read(wanted[0])
    return chain.from_iterable(ordered_map(read, wanted, threads=READ_THREADS, size=lambda run: 3 * run.size))


def _find(vault: OpenVault, selection: Selection, names: Sequence[str]) -> list[Image]:
    images = lookup.by_names(vault.catalog, selection, names)
    if absent := set(names) - {image.entry.name for image in images}:
        raise not_found(selection.dataset, min(absent))
    return images
