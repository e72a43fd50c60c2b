"""A pack's bytes, to and from its shards in the stores."""

import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from corevault_engine.catalog.entries import Pack
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import Layout
from corevault_engine.dispersal.marker import Marker
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.dispersal.sealing import PackCipher
from corevault_engine.stores.protocol import NoSuchObject, StoreError
from corevault_engine.stores.quorum import Answers, StoreSet, deadline_for
from corevault_engine.vault.keyring import Keyring
from corevault_engine.vault.markers import BadMarker, fetch_marker

Pieces = Mapping[int, Mapping[int, bytes]]  # by position, then by block

SYNC_SECONDS = 24.0  # a busy disk may be slow to make a write durable


def write_seconds(shard_size: int) -> float:
    return SYNC_SECONDS + deadline_for(shard_size)


def mask(positions: Iterable[int]) -> int:
    return sum(1 << position for position in positions)


def by_block(pieces: Pieces) -> defaultdict[int, dict[int, bytes]]:
    blocks: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    for position, held in pieces.items():
        for block, piece in held.items():
            blocks[block][position] = piece
    return blocks


@lru_cache(maxsize=256)
def _cipher(scheme: Scheme, key: Key, pack: Pack) -> PackCipher:
    return PackCipher(key, pack.id, Layout(scheme, pack.shard_size))


class Shards:
    def __init__(self, scheme: Scheme, stores: StoreSet, keyring: Keyring) -> None:
        self.scheme, self.stores, self.keyring = scheme, stores, keyring

    def cipher(self, pack: Pack) -> PackCipher:
        return _cipher(self.scheme, self.keyring[pack.key_id], pack)

    def marker(self, position: int, keys: Sequence[Key] | None = None) -> Marker:
        keys = self.keyring.loaded() if keys is None else keys
        marker = fetch_marker(self.stores[position], self.scheme, position, keys)
        self.stores.wake(position)
        return marker

    def write(self, pack: Pack, content: Iterable[bytes]) -> int:
        """Write to every store that answers, and at least a quorum. Returns the mask of the others."""
        cipher, quorum = self.cipher(pack), self.scheme.quorum
        shards = cipher.disperse(content)

        def write_one(position: int) -> None:
            marker = self.marker(position)  # an unmounted disk's empty folder must not pass for a store
            if self.scheme.privacy == "half-open" and pack.key_id not in marker.key_ids:
                raise BadMarker("its marker is out of date")  # the key must be as safe as the shards
            self.stores[position].write(cipher.shard_names[position], shards[position])

        answers = self.stores.ask_all(
            write_one, seconds=write_seconds(pack.shard_size), enough=lambda done: len(done) >= quorum
        )
        if len(answers.values) < quorum:
            raise self.stores.shortage(
                f"Only {len(answers.values)} of {self.scheme.total} stores took the write, "
                f"and {quorum} are needed.",
                answers.failures,
                "What was stored before is safe. Mend one of these, then run the command again.",
            )
        return mask(answers.failures)

    def pieces(self, cipher: PackCipher, position: int, blocks: range) -> dict[int, bytes]:
        """The authentic pieces that one store has of these blocks."""
        start, length = cipher.layout.span(blocks)
        data = self.stores[position].read(cipher.shard_names[position], start, length)
        pieces = cipher.unseal(position, blocks, data)
        if len(data) != length:  # or a shard would pass for a longer one
            pieces.pop(blocks[-1], None)
        if len(pieces) < len(blocks):
            self.stores.rest(position)
        return pieces

    def read(self, pack: Pack, start: int, stop: int) -> bytes:
        """The pack's bytes from `start` up to `stop`, from the k stores that answer best."""
        cipher, needed = self.cipher(pack), self.scheme.needed
        blocks = cipher.layout.blocks(start, stop)
        if not blocks:
            return b""

        def shortfall(pieces: Pieces) -> int:
            return max(needed - min(sum(block in held for held in pieces.values()) for block in blocks), 0)

        answers = self.stores.ask_best(
            lambda position: self.pieces(cipher, position, blocks),
            shortfall,
            seconds=deadline_for(cipher.layout.span(blocks)[1]),
        )
        if lacking := shortfall(answers.values):
            raise self.stores.shortage(
                f"Only {needed - lacking} of {self.scheme.total} stores gave a good shard, "
                f"and {needed} are needed.",
                self._diagnose(answers, blocks),
                "Nothing was changed. Bring one back, then run the command again.",
            )
        pieces, data = by_block(answers.values), io.BytesIO(bytes(stop - start))
        for block in blocks:
            first = block * cipher.layout.block_size
            data.write(memoryview(cipher.assemble(pieces[block]))[max(start - first, 0) : stop - first])
        data.truncate()  # where the pack ends before `stop`
        return data.getvalue()

    def _diagnose(self, answers: Answers[dict[int, bytes]], blocks: range) -> dict[int, StoreError]:
        """Why each store fell short. Where a shard is missing, the marker may know better."""
        damaged = [position for position, held in answers.values.items() if len(held) < len(blocks)]
        missing = [at for at, failure in answers.failures.items() if isinstance(failure, NoSuchObject)]
        return {
            **answers.failures,
            **dict.fromkeys(damaged, StoreError("the shard is damaged")),
            **self.stores.ask_all(self.marker, positions=missing, seconds=1).failures,
        }
