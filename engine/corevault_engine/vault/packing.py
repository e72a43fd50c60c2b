"""The bytes of a pack: a header, the records in shuffled order, and the manifest."""

import random
import secrets
import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from corevault_engine.catalog.entries import Entry, Manifest, Tombstone
from corevault_engine.errors import Corrupt

if TYPE_CHECKING:
    from pydantic import TypeAdapter

TARGET_BYTES = 8 << 20  # a pack is closed once it has this much, or that many entries
MAX_ENTRIES = 4096
MAX_MANIFEST_BYTES = 256 << 20  # far above what those allow; stops a forged manifest in an open vault

_HEADER = struct.Struct("<QQ")  # the manifest's offset and length
_LARGEST = 1 << 62
_LARGEST_SOURCE = 1 << 40  # so that the catalog's totals cannot overflow


def described_size(name: str, metadata: Mapping[str, Any]) -> int:
    """About what an entry's text adds to a pack."""
    return len(name) + (len(to_json(metadata)) if metadata else 0)


def build_pack(
    records: Sequence[tuple[Entry, bytes]], tombstones: Sequence[Tombstone]
) -> tuple[list[bytes], Manifest]:
    """The pack's parts before padding, and its manifest with each record's place."""
    # Shuffled, so that the blocks that are read together say nothing of names or classes.
    shuffled = list(records)
    random.Random(secrets.token_bytes(32)).shuffle(shuffled)
    entries, end = [], _HEADER.size
    for entry, record in shuffled:
        entries.append(Entry(*entry[:8], end, len(record)))
        end += len(record)
    manifest = Manifest(entries, list(tombstones))
    plain = [(*entry[:7], entry.details and tuple(entry.details), *entry[8:]) for entry in entries]
    text = zlib.compress(to_json((plain, manifest.tombstones)), 3)  # named tuples take twice as long
    return [_HEADER.pack(end, len(text)), *(record for _, record in shuffled), text], manifest


def read_manifest(read: Callable[[int, int], bytes], pack_size: int) -> Manifest:
    """`read(start, stop)` gives the pack's bytes."""
    try:
        start, length = _HEADER.unpack(read(0, _HEADER.size))
        if not _HEADER.size <= start <= pack_size - length:
            raise ValueError
        text = zlib.decompressobj().decompress(read(start, start + length), MAX_MANIFEST_BYTES)
        manifest = _manifest_type().validate_json(text)
        for entry in manifest.entries:
            source = entry.details.source_size if entry.details else 0
            if min(entry.born, entry.start, entry.length, source) < 0 or entry.start + entry.length > start:
                raise ValueError
            if entry.born > entry.version or source > _LARGEST_SOURCE:
                raise ValueError
        if not all(0 <= version <= _LARGEST for version in manifest.versions()):
            raise ValueError
    except (ValueError, struct.error, zlib.error):
        raise Corrupt("A pack's manifest is damaged.") from None
    return manifest


@cache
def _manifest_type() -> "TypeAdapter[Manifest]":
    from pydantic import TypeAdapter

    return TypeAdapter(Manifest)
