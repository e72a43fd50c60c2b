"""What the tests work on: bytes as an operator sees them, and the truth to score against."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple


class Piece(NamedTuple):
    """Part of an object, from where a sealed piece would begin."""

    position: int  # of its store
    data: bytes
    block: Hashable | None  # the truth: neighbours have the same. None in a stray object
    offset: int = 0
    object_size: int = 0
    modified: float = 0.0

    @property
    def origin(self) -> str:
        """Enough to find the object by. Its name may be an image's, so it is not given."""
        if self.block is not None:
            return f"a shard in store {self.position + 1}"
        written = datetime.fromtimestamp(min(max(self.modified, 0), 1e11), UTC)
        return (
            f"a stray object in store {self.position + 1} "
            f"({self.object_size:,} bytes, written {written:%Y-%m-%d %H:%M} UTC)"
        )


def neighbourhoods(pieces: Iterable[Piece]) -> list[list[bytes]]:
    """For each block that two or more stores hold, their pieces of it."""
    blocks: defaultdict[Hashable, list[bytes]] = defaultdict(list)
    for piece in pieces:
        if piece.block is not None:
            blocks[piece.block].append(piece.data)
    return [held for held in blocks.values() if len(held) > 1]
