"""One pack's blocks <-> the sealed pieces of its shards."""

import io
import secrets
import struct
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from corevault_engine.chunks import as_file
from corevault_engine.dispersal import aont, erasure
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import NONCE_BYTES, SEALED_PIECE_BYTES, TAG_BYTES, Layout


class PackCipher:
    def __init__(self, key: Key, pack_id: bytes, layout: Layout) -> None:
        self.layout = layout
        self._scheme = layout.scheme
        self._secret = layout.scheme.privacy != "open"
        positions = range(self._scheme.total)
        self.shard_names = [key.shard_name(pack_id, position) for position in positions]
        self._seals = [AESGCM(key.derive("seal", pack_id + bytes([position]))) for position in positions]

    def disperse(self, pack: Iterable[bytes]) -> list[bytes]:
        """A shard for each store, from the pack's parts. It is padded with zeros to fill the layout."""
        layout, content = self.layout, as_file(pack)
        shards = [io.BytesIO(bytes(layout.shard_size)) for _ in self._seals]  # growing would leave holes
        for number, start in enumerate(range(0, layout.pack_size, layout.block_size)):
            size = min(layout.block_size, layout.pack_size - start)
            block = content.read(size).ljust(size, b"\0")
            package = aont.wrap(block, secrets.token_bytes(aont.KEY_BYTES)) if self._secret else block
            # Sealing comes last: parity computed over sealed pieces would link the shards.
            for position, piece in enumerate(erasure.split(package, self._scheme.needed, len(shards))):
                shards[position].write(self.seal(position, number, piece))
        return [shard.getvalue() for shard in shards]

    def seal(self, position: int, block: int, piece: bytes) -> bytes:
        nonce, bound = secrets.token_bytes(NONCE_BYTES), self._associated_data(block)
        if self._secret:
            return nonce + self._seals[position].encrypt(nonce, piece, bound)
        return nonce + piece + self._seals[position].encrypt(nonce, b"", bound + piece)

    def unseal(self, position: int, blocks: range, data: bytes) -> dict[int, bytes]:
        """The authentic pieces, by block number, in what a store returned for `layout.span(blocks)`."""
        view, pieces = memoryview(data), {}
        for block, start in zip(blocks, range(0, len(data), SEALED_PIECE_BYTES), strict=False):
            sealed, bound = view[start : start + SEALED_PIECE_BYTES], self._associated_data(block)
            nonce, body = sealed[:NONCE_BYTES], sealed[NONCE_BYTES:]
            try:
                if self._secret:
                    pieces[block] = self._seals[position].decrypt(nonce, body, bound)
                else:
                    piece = bytes(body[:-TAG_BYTES])
                    self._seals[position].decrypt(nonce, body[-TAG_BYTES:], bound + piece)
                    pieces[block] = piece
            except (InvalidTag, ValueError):
                continue
        return pieces

    def assemble(self, pieces: Mapping[int, bytes]) -> bytes:
        """A block, from k or more of its authentic pieces by position."""
        package = erasure.join(pieces, self._scheme.needed, self._scheme.total)
        return aont.unwrap(package) if self._secret else package

    def complete(self, pieces: Mapping[int, bytes]) -> list[bytes]:
        """All n pieces of a block, from k or more."""
        needed, total = self._scheme.needed, self._scheme.total
        return erasure.split(erasure.join(pieces, needed, total), needed, total)

    def _associated_data(self, block: int) -> bytes:
        return struct.pack("<I?", block, block == self.layout.block_count - 1)
