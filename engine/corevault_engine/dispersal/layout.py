"""Where a pack's bytes lie in its blocks and shards. All of it follows from the shard's size."""

from dataclasses import dataclass

from corevault_engine.dispersal import aont
from corevault_engine.dispersal.scheme import Scheme

PIECE_BYTES = 32 << 10
MIN_PIECE_BYTES = 32  # a missing piece must be as hard to guess as a key
NONCE_BYTES, TAG_BYTES = 12, 16
SEAL_BYTES = NONCE_BYTES + TAG_BYTES
SEALED_PIECE_BYTES = PIECE_BYTES + SEAL_BYTES
MIN_PACK_BYTES = 4 << 10


def padded_size(size: int) -> int:
    """A power of two up to 1 MiB, and Padmé above (Nikitin et al., PETS 2019)."""
    if size <= 1 << 20:
        return max(MIN_PACK_BYTES, 1 << (size - 1).bit_length())
    exponent = size.bit_length() - 1
    unit = 1 << (exponent - exponent.bit_length())
    return -(-size // unit) * unit


def piece_size(package_bytes: int, needed: int) -> int:
    return max(MIN_PIECE_BYTES, -(-package_bytes // needed))


@dataclass(frozen=True)
class Layout:
    scheme: Scheme
    shard_size: int

    @classmethod
    def holding(cls, scheme: Scheme, size: int) -> "Layout":
        """The layout of a pack of `size` bytes, once padded."""
        empty = cls(scheme, 0)
        full_blocks, rest = divmod(padded_size(size) - 1, empty.block_size)
        last_piece = piece_size(rest + 1 + empty.overhead, scheme.needed)
        return cls(scheme, full_blocks * SEALED_PIECE_BYTES + last_piece + SEAL_BYTES)

    @property
    def overhead(self) -> int:
        return 0 if self.scheme.privacy == "open" else aont.OVERHEAD

    @property
    def block_size(self) -> int:
        """Bytes of the pack in each block but the last."""
        return self.scheme.needed * PIECE_BYTES - self.overhead

    @property
    def block_count(self) -> int:
        return -(-self.shard_size // SEALED_PIECE_BYTES)

    @property
    def pack_size(self) -> int:
        piece_bytes = self.shard_size - self.block_count * SEAL_BYTES
        return self.scheme.needed * piece_bytes - self.block_count * self.overhead

    def blocks(self, start: int, stop: int) -> range:
        """The blocks that hold the pack's bytes from `start` up to `stop`."""
        return range(start // self.block_size, -(-stop // self.block_size)) if stop > start else range(0)

    def span(self, blocks: range) -> tuple[int, int]:
        """The offset and length of those blocks' pieces, the same in every shard."""
        start = blocks.start * SEALED_PIECE_BYTES
        return start, min(blocks.stop * SEALED_PIECE_BYTES, self.shard_size) - start
