"""What one store holds: counted in full, and sampled fairly."""

import hashlib
import heapq
import math
import random
import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import SEALED_PIECE_BYTES
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.stores.protocol import Listed

MAX_PACKS = 64
MAX_STRAYS = 48
_LARGEST = 1 << 43  # a store may claim any size
_SHARD_LIKE = re.compile(r"[0-9a-f]{48,}(\.|$)")


@dataclass
class Listing:
    packs: dict[bytes, tuple[float, Listed]] = field(default_factory=dict)  # by id: its draw, and its shard
    strays: list[Listed] = field(default_factory=list)  # the most suspect first
    stray_count: int = 0
    sizes: "array[float]" = field(default_factory=lambda: array("d"))  # of every shard
    times: "array[float]" = field(default_factory=lambda: array("d"))
    marker: Listed | None = None


def sort_out(objects: Iterable[Listed], keys: Sequence[Key], position: int, salt: bytes) -> Listing:
    """The keys only say which pack a shard belongs to. With one `salt`, all stores draw the same packs."""
    listing = Listing()
    packs: list[tuple[float, bytes, Listed]] = []
    strays: list[tuple[bool, float, Listed]] = []
    for claimed in objects:
        listed = claimed._replace(size=min(max(claimed.size, 0), _LARGEST))
        if listed.name == MARKER_NAME:
            listing.marker = listed
        elif pack_id := _pack_id(listed.name, keys, position):
            listing.sizes.append(listed.size)
            listing.times.append(listed.modified)
            heapq.heappush(packs, (_draw(salt + pack_id, listed.size), pack_id, listed))
            if len(packs) > MAX_PACKS:
                heapq.heappop(packs)
        elif listed.size > 0:
            listing.stray_count += 1
            # Leftovers of cut-off writes, however many, must not crowd out one plain file.
            heapq.heappush(strays, (not _SHARD_LIKE.match(listed.name), random.random(), listed))
            if len(strays) > MAX_STRAYS:
                heapq.heappop(strays)
    listing.packs = {pack_id: (draw, listed) for draw, pack_id, listed in packs}
    listing.strays = [listed for *_, listed in sorted(strays, reverse=True)]
    return listing


def _pack_id(name: str, keys: Sequence[Key], position: int) -> bytes | None:
    if re.fullmatch("[0-9a-f]+", name):
        for key in keys:
            if pack_id := key.pack_id(name, position):
                return pack_id
    return None


def _draw(seed: bytes, size: int) -> float:
    """The highest draws are a sample weighted by blocks (Efraimidis and Spirakis, 2006)."""
    uniform = (int.from_bytes(hashlib.sha256(seed).digest()[:6]) + 1) / 2**48
    return math.log(uniform) / max(-(-size // SEALED_PIECE_BYTES), 1)
