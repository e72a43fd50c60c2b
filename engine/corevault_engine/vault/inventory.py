"""Which packs the stores really hold, by listing them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from corevault_engine.catalog.entries import Manifest, Pack
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import Layout
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Corrupt, Unavailable
from corevault_engine.files import PARTIAL_SUFFIX
from corevault_engine.stores.protocol import Listed, StoreError
from corevault_engine.vault.packing import read_manifest
from corevault_engine.vault.shards import Shards

LIST_SECONDS = 3600  # for a store that keeps answering
MAX_SHARD_BYTES = 1 << 36  # far above any real one
SHARD_NAME = re.compile("[0-9a-f]{64}")
PARTIAL_FILE = re.compile(rf"([0-9a-f]{{48}}|{MARKER_NAME})\.[0-9a-f]{{16}}{re.escape(PARTIAL_SUFFIX)}")


@dataclass
class Found:
    """The shards of one pack. Their names are authentic; their sizes and contents may not be."""

    id: bytes
    key_id: str
    sizes: dict[int, int] = field(default_factory=dict)  # by position


@dataclass
class Inventory:
    packs: dict[bytes, Found]
    partial_files: dict[int, list[Listed]]  # by position: what cut-off writes to a folder left
    unlisted: dict[int, StoreError]
    unclaimed: dict[int, list[str]]  # by position: names like a shard's that none of the keys made

    def holders(self, pack_id: bytes) -> dict[int, int]:
        """The size of the pack's shard, by position."""
        return self.packs[pack_id].sizes if pack_id in self.packs else {}

    def most_shards(self, pack_id: bytes) -> int:
        """How many the pack has, if every store that was not listed has one."""
        return len(self.holders(pack_id)) + len(self.unlisted)

    def may_be_acknowledged(self, pack_id: bytes, scheme: Scheme) -> bool:
        """Stores may drop shards without a word, so only a lone shard is sure to be a leftover."""
        held = len(self.holders(pack_id))
        return held > 1 or held + max(len(self.unlisted), scheme.total - scheme.needed) >= scheme.quorum


def take_inventory(shards: Shards, keys: Sequence[Key], skipped: dict[int, StoreError]) -> Inventory:
    """List every store but those `skipped`, whose emptiness would prove nothing."""
    stores = shards.stores
    positions = set(stores.positions) - set(skipped)
    answers = stores.ask_all(
        lambda position: _sort_out(stores[position].list(), keys, position),
        seconds=LIST_SECONDS,
        positions=positions,
    )
    inventory = Inventory({}, {}, skipped | answers.failures, {})
    for position, (shard_sizes, partial_files, unclaimed) in answers.values.items():
        inventory.partial_files[position], inventory.unclaimed[position] = partial_files, unclaimed
        for (pack_id, key_id), size in shard_sizes.items():
            inventory.packs.setdefault(pack_id, Found(pack_id, key_id)).sizes[position] = size
    return inventory


def _sort_out(
    listing: Iterable[Listed], keys: Sequence[Key], position: int
) -> tuple[dict[tuple[bytes, str], int], list[Listed], list[str]]:
    sizes, partial_files, unclaimed = {}, [], []
    for listed in listing:
        if PARTIAL_FILE.fullmatch(listed.name):
            partial_files.append(listed)
        for key in keys:
            pack_id = key.pack_id(listed.name, position)
            if pack_id and listed.name == key.shard_name(pack_id, position):
                sizes[pack_id, key.id] = listed.size
                break
        else:
            if SHARD_NAME.fullmatch(listed.name):
                unclaimed.append(listed.name)
    return sizes, partial_files, unclaimed


def open_found(shards: Shards, found: Found, number: int) -> tuple[Pack, Manifest] | None:
    """The pack with its true size, and its manifest; None if that cannot be read."""
    if len(found.sizes) < shards.scheme.needed:
        return None
    for size, _ in Counter(found.sizes.values()).most_common():
        pack, layout = Pack(number, found.id, found.key_id, size), Layout(shards.scheme, size)
        last = layout.blocks(layout.pack_size - 1, layout.pack_size)
        if 0 < size <= MAX_SHARD_BYTES and layout.pack_size > 0 and last.stop == layout.block_count:
            try:
                # Only the true last block bears the flag, which proves the size.
                shards.read(pack, layout.pack_size - 1, layout.pack_size)
                return pack, read_manifest(partial(shards.read, pack), layout.pack_size)
            except (Unavailable, Corrupt):
                continue
    return None
