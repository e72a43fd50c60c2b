"""A fair sample of a folder's images: the same on every run, whatever their order."""

import hashlib
import heapq
import math
from pathlib import Path

from corevault_engine.images import folders
from corevault_engine.images.items import Item, Refusal
from corevault_engine.images.names import IMAGE_SUFFIXES, suffix
from corevault_engine.parallel import BYTES_IN_FLIGHT


def sample(folder: Path, count: int) -> tuple[list[Item | Refusal], int]:
    """Up to `count` of the files that may be images, shuffled, and how many such files there are."""
    kept: list[tuple[int, int, Item | Refusal]] = []
    total = held = 0
    dropped = -math.inf  # the best draw that did not stay
    for entry in folders.walk(folder):
        if not isinstance(entry, Item | Refusal):
            continue
        if isinstance(entry, Item) and suffix(entry.name) and suffix(entry.name) not in IMAGE_SUFFIXES:
            continue
        total += 1
        draw = int.from_bytes(hashlib.sha256(entry.name.encode(errors="surrogatepass")).digest()[:8])
        if draw > dropped:
            heapq.heappush(kept, (draw, total, entry))
            held += _bytes_held(entry)
        while len(kept) > count or (held > BYTES_IN_FLIGHT and len(kept) > 1):
            dropped, _, leaving = heapq.heappop(kept)
            held -= _bytes_held(leaving)
    return [entry for *_, entry in sorted(kept, reverse=True)], total


def _bytes_held(entry: Item | Refusal) -> int:
    """An archive's members come with their content."""
    return len(entry.source) if isinstance(entry, Item) and isinstance(entry.source, bytes) else 0
