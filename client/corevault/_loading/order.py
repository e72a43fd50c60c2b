"""Which images each reader gets in an epoch, and in what order. All of it follows from the plan and the seed.

Records are cheap to read only in runs, and a pack of a sorted source holds few classes. So each part is cut
into slices, which are spread evenly over the epoch, and each reader mixes its slices in a buffer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from corevault_engine.errors import Corrupt
from corevault_engine.selection import Part, Slice

T = TypeVar("T")
Counts = NDArray[np.int64]

SLICE_BYTES = 512 << 10  # several blocks, so that little of what is fetched is thrown away
SLICES_PER_READER = 256  # enough to mix well; short of that, every reader gets some of every part
INFO_BYTES = 600  # of memory for each record, beside its own bytes


class Reader(NamedTuple):
    """One worker of one rank."""

    rank: int
    ranks: int
    worker: int
    workers: int


class Slices(NamedTuple):
    """As columns, since an epoch may have millions."""

    part: Counts
    start: Counts
    images: Counts
    image_bytes: Counts  # in memory, on average

    def take(self, rows: NDArray[np.integer]) -> "Slices":
        return Slices(*(column[rows] for column in self))


def images_per_rank(images: int, ranks: int, drop_last: bool) -> int:
    return images // ranks if drop_last else -(-images // ranks)


def share(images: int, reader: Reader, drop_last: bool, batch_size: int) -> range:
    """The reader's places in the epoch. Those past the last image go round to the first."""
    count = images_per_rank(images, reader.ranks, drop_last)
    batches = -(-count // batch_size)
    start, stop = (
        reader.rank * count + min(count, -(-batches * worker // reader.workers) * batch_size)
        for worker in (reader.worker, reader.worker + 1)
    )
    return range(start, stop)


def in_storage_order(parts: Sequence[Part]) -> Slices:
    ids, images, sizes = np.array(parts, np.int64).reshape(-1, 3).T
    return Slices(ids, np.zeros_like(ids), images, sizes // images + INFO_BYTES)


def shuffled(parts: Sequence[Part], readers: int, random: np.random.Generator) -> Slices:
    whole = in_storage_order(parts)
    step = min(readers, -(-SLICES_PER_READER * readers // len(parts)))
    pieces = np.minimum(whole.images, step * -(-whole.images * whole.image_bytes // (step * SLICE_BYTES)))
    owner = np.repeat(np.arange(len(parts)), pieces)
    number, count = _within(pieces), pieces[owner]
    part, _, images, image_bytes = whole.take(owner)

    # The cuts move every epoch, so that no two images always go to the same reader.
    first, stop = number * images // count, (number + 1) * images // count
    start = (first + random.integers(whole.images)[owner]) % images
    head = np.minimum(stop - first, images - start)
    tail = stop - first - head  # of the slice that runs over its part's end

    turn = number[np.lexsort((random.random(len(owner)), owner))]
    time = (turn + random.random(len(owner))) / count
    heads, tails = (part, start, head, image_bytes), (part, 0 * start, tail, image_bytes)
    both = Slices(*map(np.concatenate, zip(heads, tails, strict=True)))
    rows = np.argsort(np.tile(time, 2), kind="stable")
    return both.take(rows[both.images[rows] > 0])


def cut(slices: Slices, places: range) -> Slices:
    """Just these places, of which there are no more than images."""
    twice = slices.take(np.tile(np.arange(len(slices.part)), 2))
    first = places.start % int(slices.images.sum())
    ends = twice.images.cumsum()
    starts = ends - twice.images
    low, high = np.maximum(starts, first), np.minimum(ends, first + len(places))
    return twice._replace(start=twice.start + low - starts, images=high - low).take(
        np.flatnonzero(high > low)
    )


def mixing(slices: Slices, buffer_bytes: int, random: np.random.Generator) -> Counts:
    """The order in which images leave a shuffle buffer, as their places in `slices`.

    Nothing leaves until the buffer is full; then each image stays for a memoryless time. The order is known
    before anything is read, so an epoch can resume anywhere.
    """
    arrival = np.repeat(slices.image_bytes, slices.images).cumsum()
    return np.argsort(np.maximum(arrival, buffer_bytes) + random.exponential(buffer_bytes, len(arrival)))


def deliver(slices: Slices, order: Counts, read: Callable[[list[Slice]], Iterable[T]]) -> Iterator[T]:
    """The items at the places in `order`. Only the slices that hold one are read."""
    if not len(order):
        return
    wanted = np.zeros(slices.images.sum(), bool)
    wanted[order] = True
    needed = np.logical_or.reduceat(wanted, slices.images.cumsum() - slices.images)
    part, start, images, _ = slices.take(np.flatnonzero(needed))
    items = read(list(map(Slice, part.tolist(), start.tolist(), (start + images).tolist())))
    places = np.flatnonzero(np.repeat(needed, slices.images))
    arriving = compress(zip(map(int, places), items, strict=False), wanted[places])
    held: dict[int, T] = {}
    for place in map(int, order):
        while place not in held:
            arrived = next(arriving, None)
            if arrived is None:
                raise Corrupt("The vault gave fewer images than it had listed. Start the epoch again.")
            held[arrived[0]] = arrived[1]
        yield held.pop(place)


def _within(counts: Counts) -> Counts:
    """0 up to each count, one after another."""
    numbers: Counts = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return numbers
