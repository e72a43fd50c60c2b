"""A bounded sample of what the stores really hold, read as their operators could read it."""

import random
import secrets
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import NamedTuple

from corevault_engine.audit.listing import Listing, sort_out
from corevault_engine.audit.pieces import Piece
from corevault_engine.audit.signatures import file_kind
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import SEALED_PIECE_BYTES
from corevault_engine.dispersal.marker import MARKER_NAME, MAX_MARKER_BYTES, Marker, read_marker
from corevault_engine.errors import Error, Unavailable
from corevault_engine.files import PARTIAL_SUFFIX
from corevault_engine.stores.protocol import Listed, NoSuchObject, Store, StoreError
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.vault.inventory import LIST_SECONDS
from corevault_engine.vault.opened import OpenVault

GREETING_SECONDS = 3.5
READ_SECONDS = 3.0
MAX_BYTES = 16 << 20  # of shards, from all stores together
MAX_RUNS = 64
RUN_BYTES = 2 * SEALED_PIECE_BYTES  # two pieces, so that a nonce which repeats within a shard shows
_LANES = 4  # requests to one store at a time


class Sample(NamedTuple):
    pieces: list[Piece]
    listings: dict[int, Listing]  # by position
    problems: dict[int, str]  # why a store could not be examined
    key_shares: dict[int, int]  # how many different shares of a half-open vault's key each store holds


class _Read(NamedTuple):
    listed: Listed
    pack_id: bytes | None = None
    start: int = 0
    length: int = SEALED_PIECE_BYTES


_Results = list[tuple[_Read, bytes | None]]  # None where the store refused


def take_sample(vault: OpenVault) -> Sample:
    stores = StoreSet(vault.stores.stores)  # its own, as what fails here must not steer the vault's reads
    markers = stores.ask_all(lambda position: _marker(stores[position]), seconds=GREETING_SECONDS)
    keys, salt = _keys(vault, len(markers.values)), secrets.token_bytes(16)
    listed = stores.ask_all(
        lambda position: sort_out(stores[position].list(), keys, position, salt),
        seconds=LIST_SECONDS,
        positions=markers.values,
    )
    listings = listed.values
    problems = {position: str(error) for position, error in (markers.failures | listed.failures).items()}

    runs, reads = list(_runs(listings)), {}
    for position, listing in listings.items():
        if listing.marker and not _as_marker(markers.values[position]):
            listing.strays.insert(0, listing.marker)
            listing.stray_count += 1
        elif not listing.marker and not listing.packs:
            problems[position] = "no marker and no shards: is the disk mounted?"
        held = listing.packs
        shards = [_Read(held[pack][1], pack, start, RUN_BYTES) for pack, start in runs if pack in held]
        # In turn, so that a slow store still gives some of each.
        reads[position] = [*filter(None, chain(*zip_longest(map(_Read, listing.strays), shards)))]

    pieces: list[Piece] = []
    key_shares = {}
    for position, results in _fetch(stores, reads).items():
        strays = (data for read, data in results if data and not read.pack_id)
        found = filter(None, map(_as_marker, [markers.values[position], *strays]))
        key_shares[position] = len({m.position for m in found if m.scheme == vault.scheme and m.shares})
        for read, data in results:
            if data is None:
                problems[position] = f"{'a shard' if read.pack_id else 'a stray object'} could not be read"
            else:
                pieces += _cut(position, read, data)
        if len(results) < min(len(reads[position]), 2 * _LANES):
            problems[position] = "it answered too slowly"
    return Sample(pieces, listings, problems, key_shares)


def _marker(store: Store) -> bytes:
    try:
        return store.read(MARKER_NAME, 0, MAX_MARKER_BYTES)
    except NoSuchObject:
        return b""


def _as_marker(data: bytes) -> Marker | None:
    try:
        return read_marker(data)
    except Error:
        return None


def _keys(vault: OpenVault, answering: int) -> Sequence[Key]:
    if vault.scheme.privacy != "half-open":
        return vault.marker_keys()
    if answering >= vault.scheme.needed:
        with suppress(Unavailable):
            return vault.marker_keys()
    return []  # the key is out of reach, so every object counts as a stray


def _runs(listings: Mapping[int, Listing]) -> Iterator[tuple[bytes, int]]:
    """Which pack to read, and from where in its shards: each pack in turn, until the budget is spent."""
    shards: dict[bytes, list[tuple[float, Listed]]] = {}
    for listing in listings.values():
        for pack_id, drawn in listing.packs.items():
            shards.setdefault(pack_id, []).append(drawn)
    offers = []
    for pack_id in sorted(shards, key=lambda pack_id: min(shards[pack_id]), reverse=True):
        size = statistics.median_high(listed.size for _, listed in shards[pack_id])
        starts = range(0, size, RUN_BYTES)
        chosen = random.sample(starts, min(len(starts), MAX_RUNS))
        offers.append([(pack_id, start, min(RUN_BYTES, size - start)) for start in chosen])
    left = MAX_BYTES
    for pack_id, start, length in [*filter(None, chain(*zip_longest(*offers)))][:MAX_RUNS]:
        left -= length * len(listings)
        if left >= 0:
            yield pack_id, start


def _fetch(stores: StoreSet, reads: Mapping[int, Sequence[_Read]]) -> dict[int, _Results]:
    """As much as each store gives in time."""
    lanes = [(position, lane) for position in reads for lane in range(_LANES)]
    results: dict[int, _Results] = {position: [] for position in reads}
    deadline = time.monotonic() + READ_SECONDS

    def work(index: int) -> None:
        position, lane = lanes[index]
        for read in reads[position][lane::_LANES]:
            if time.monotonic() < deadline:
                results[position].append((read, _read(stores[position], read)))

    StoreSet([stores[position] for position, _ in lanes]).ask_all(work, seconds=READ_SECONDS)
    return {position: list(done) for position, done in results.items()}


def _read(store: Store, read: _Read) -> bytes | None:
    try:
        return store.read(read.listed.name, read.start, read.length)
    except NoSuchObject:  # a write or `compact` has moved on since the listing
        return b""
    except StoreError:
        return None


def _cut(position: int, read: _Read, data: bytes) -> Iterator[Piece]:
    name, size, modified = read.listed
    if name.endswith(PARTIAL_SUFFIX):
        data = data.rstrip(b"\0")  # what a power cut leaves of bytes that never reached the disk
    # Markers are plain text by design, even one that is damaged, half written or another vault's.
    named_marker = name == MARKER_NAME or (name.startswith(MARKER_NAME) and name.endswith(PARTIAL_SUFFIX))
    if not read.pack_id and (_as_marker(data) or (named_marker and not file_kind(Piece(0, data, None)))):
        return
    for start in range(0, len(data), SEALED_PIECE_BYTES):
        offset = read.start + start
        block = (read.pack_id, offset) if read.pack_id else None
        yield Piece(position, data[start : start + SEALED_PIECE_BYTES], block, offset, size, modified)
