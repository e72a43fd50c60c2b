"""Many changes, as a stream: coded on every core while the previous pack is written."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from typing import NamedTuple

from corevault_engine import heap
from corevault_engine.catalog import lookup
from corevault_engine.errors import Error
from corevault_engine.images import sources
from corevault_engine.images.items import Item, Refusal
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import WriteResult
from corevault_engine.selection import Selection
from corevault_engine.settings import PutOptions
from corevault_engine.vault import packing, writing
from corevault_engine.vault.changes import UNRESTRICTED, Change, Delete, Permit, Put
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.preparation import begin, prepare

TASK_BYTES, TASK_ITEMS = 1 << 20, 256
SMALL_FILE_BYTES = 8 << 10
SLOW_READ_SECONDS = 0.0005  # from a network or a spinning disk, threads do pay
MEMORY_PER_SOURCE_BYTE = 8  # decoding and coding need several times a file's size
MEMORY_PER_CHANGE = 3 << 10  # Python's objects, which outweigh a small image's record
SOURCE_BYTES_PER_PACK_BYTE = 8  # bounds the sources in memory that may yet be needed

_SIZE = itemgetter(1)  # of a pair of a thing and its size
_SOURCE_SIZE = attrgetter("size")


class _Task(NamedTuple):
    puts: list[Put]
    rest: Callable[[], None]  # of their preparation
    memory: int


def put_many(
    vault: OpenVault, dataset: str, items: Iterable[Item], options: PutOptions, permit: Permit = UNRESTRICTED
) -> Iterator[WriteResult | Refusal]:
    """A result for each item, in order, once its pack is committed."""
    vault.current_key()  # fail before any work is done

    patience = 0.0  # the seconds that this thread may still wait for small files

    def begun(puts: list[Put]) -> _Task:
        nonlocal patience
        rest: Callable[[], None] = partial(prepare, vault, puts)
        # Threads that read and decode small files spend longer passing the GIL around than working.
        if patience >= 0 and max(map(_SOURCE_SIZE, puts)) <= SMALL_FILE_BYTES:
            waited = _seconds_waited()
            rest = begin(vault, puts)
            patience += SLOW_READ_SECONDS * len(puts) - (_seconds_waited() - waited)
        elif patience < 0:  # the stall may have been a single one
            patience += SLOW_READ_SECONDS * len(puts) / 8
        return _Task(puts, rest, MEMORY_PER_SOURCE_BYTE * sum(map(_SOURCE_SIZE, puts)))

    def finished(task: _Task) -> list[Put]:
        task.rest()
        for put in task.puts:
            put.drop_source()
        return task.puts

    asked = (Put(dataset, item, options, permit, sources.size_of(item.source)) for item in items)
    tasks = map(begun, batches(asked, _SOURCE_SIZE, TASK_BYTES, TASK_ITEMS))
    puts = ordered_map(finished, tasks, size=lambda task: task.memory)
    return _write_all(vault, chain.from_iterable(puts))


def _seconds_waited() -> float:
    return time.monotonic() - time.thread_time()


def delete_many(
    vault: OpenVault, dataset: str, names: Iterable[str], permit: Permit = UNRESTRICTED
) -> Iterator[WriteResult | Refusal]:
    return _write_all(vault, (Delete(dataset, name, permit) for name in names))


def delete_all(vault: OpenVault, dataset: str, permit: Permit = UNRESTRICTED) -> int:
    """Returns how many images and attachments there were."""

    def names() -> Iterator[str]:
        everything, after = Selection(dataset, attachments=True), ""
        while True:
            with vault.catalog.reading() as connection:
                page = lookup.page(connection, everything, after, packing.MAX_ENTRIES)
            if not page:
                return
            yield from (image.entry.name for image in page)
            after = page[-1].entry.name

    deleted = 0
    for result in delete_many(vault, dataset, names(), permit):
        if isinstance(result, WriteResult):
            deleted += 1
        elif not isinstance(result.error, LookupError):  # someone else was quicker
            raise result.error
    return deleted


def _write_all(vault: OpenVault, changes: Iterable[Change]) -> Iterator[WriteResult | Refusal]:
    shares = ((change, _pack_share(change)) for change in changes)
    packs = batches(shares, _SIZE, packing.TARGET_BYTES, packing.MAX_ENTRIES)
    written = ordered_map(partial(_write, vault), packs, threads=1, size=lambda pack: sum(map(_SIZE, pack)))
    return chain.from_iterable(written)


def _write(vault: OpenVault, pack: list[tuple[Change, int]]) -> list[WriteResult | Refusal]:
    changes = [change for change, _ in pack]
    results = writing.write(vault, changes)
    if sum(map(_SIZE, pack)) >= packing.TARGET_BYTES:
        heap.trim()
    return [
        Refusal(str(change.name), result) if isinstance(result, Error) else result
        for change, result in zip(changes, results, strict=True)
    ]


def _pack_share(change: Change) -> int:
    source = change.size if isinstance(change, Put) and not isinstance(change.item.source, str) else 0
    held = writing.held_bytes(change)
    # Objects alone must not close a pack below 1 MiB, where padding could double it.
    return max(held + min(MEMORY_PER_CHANGE, 7 * held), source // SOURCE_BYTES_PER_PACK_BYTE)
