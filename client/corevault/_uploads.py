"""Items as the bodies of upload requests."""

import time
from collections.abc import Iterator
from itertools import islice

from corevault_engine import wire
from corevault_engine.descriptions import clean_label, clean_metadata
from corevault_engine.errors import Error
from corevault_engine.images import sources
from corevault_engine.images.arrays import check_array
from corevault_engine.images.items import Item, Refusal
from corevault_engine.parallel import batches

MAX_ITEMS, MAX_BYTES, MAX_SECONDS = 4096, 512 << 20, 30.0
MAX_HELD_BYTES = 128 << 20  # sources in memory are kept until they are acknowledged
CHUNK_BYTES = 256 << 10


def frame(item: Item) -> list[bytes]:
    content = sources.load(item.source)
    if not isinstance(content, bytes):
        check_array(content)
    data = content if isinstance(content, bytes) else wire.to_npy(content)
    label, metadata = clean_label(item.label), clean_metadata(item.metadata)
    line = wire.Upload(item.name, len(data), label, metadata, item.label_file, data is not content)
    return [wire.dump(line) + b"\n", data]


class Batch:
    """One request's worth of `items`, taken as they are sent and kept for a retry."""

    def __init__(self, first: Item, items: Iterator[Item]) -> None:
        self._taken, self._items = [first], items
        self._closes_at = time.monotonic() + MAX_SECONDS
        self.unreadable: list[Refusal] = []
        self.failure: Exception | None = None  # of `items` itself, which ends the batch

    def body(self) -> Iterator[bytes]:
        return map(b"".join, batches(self._pieces(), len, CHUNK_BYTES, MAX_ITEMS))

    def _pieces(self) -> Iterator[bytes]:
        self.unreadable.clear()
        sent = held = 0
        for item in self._taken:  # which grows meanwhile
            try:
                line, data = frame(item)
            except Error as error:
                self.unreadable.append(Refusal(item.name, error.without_frames()))
            else:
                yield from (line, data)
                sent += len(data)
                held += len(line) + (0 if isinstance(item.source, str) else len(data))
            has_room = len(self._taken) < MAX_ITEMS and sent < MAX_BYTES and held < MAX_HELD_BYTES
            if item is self._taken[-1] and has_room and time.monotonic() < self._closes_at:
                self._take_one()

    def _take_one(self) -> None:
        try:
            self._taken += islice(self._items, 0 if self.failure else 1)
        except Exception as error:  # inside httpx, a download's error would pass for this upload's
            self.failure = error
