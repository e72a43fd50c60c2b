"""One pack's shards: checked piece by piece, and rebuilt from one another."""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from corevault_engine.catalog.entries import Pack
from corevault_engine.stores.protocol import NoSuchObject, StoreError
from corevault_engine.stores.quorum import Answers, deadline_for
from corevault_engine.vault.shards import Shards, by_block, write_seconds

BLOCKS_PER_READ = 32


@dataclass
class Survey:
    good: list[int] = field(default_factory=list)  # for each block, how many stores have its piece
    missing: set[int] = field(default_factory=set)  # positions
    damaged: set[int] = field(default_factory=set)
    failed: dict[int, StoreError] = field(default_factory=dict)  # could not be read, so may be sound
    rebuilt: dict[int, bytes] = field(default_factory=dict)

    @property
    def faulty(self) -> set[int]:
        return self.missing | self.damaged | set(self.failed)


def survey(shards: Shards, pack: Pack, positions: Collection[int], rebuild: Collection[int] = ()) -> Survey:
    """Authenticate every piece at `positions`, and make whole shards for those in `rebuild`."""
    cipher, found = shards.cipher(pack), Survey()
    layout, count = cipher.layout, cipher.layout.block_count
    sealed: dict[int, list[bytes]] = {position: [] for position in rebuild}
    for first in range(0, count, BLOCKS_PER_READ):
        blocks = range(first, min(first + BLOCKS_PER_READ, count))
        answers = shards.stores.ask_all(
            partial(shards.pieces, cipher, blocks=blocks),
            seconds=deadline_for(layout.span(blocks)[1]),
            positions=set(positions) - found.missing - set(found.failed),
        )
        for position, failure in answers.failures.items():
            if isinstance(failure, NoSuchObject):
                found.missing.add(position)
            else:
                found.failed[position] = failure
        found.damaged.update(position for position, held in answers.values.items() if len(held) < len(blocks))
        pieces = by_block(answers.values)
        for block in blocks:
            found.good.append(len(pieces[block]))
            readable = rebuild and len(pieces[block]) >= shards.scheme.needed
            known: Mapping[int, bytes] = (
                dict(enumerate(cipher.complete(pieces[block]))) if readable else pieces[block]
            )
            for position, shard in sealed.items():
                # A block that is lost stays lost, as noise, and the others around it are saved.
                size = layout.span(range(block, block + 1))[1]
                shard.append(
                    cipher.seal(position, block, known[position])
                    if position in known
                    else secrets.token_bytes(size)
                )
    found.rebuilt = {position: b"".join(shard) for position, shard in sealed.items()}
    return found


def restore(
    shards: Shards, pack: Pack, positions: Collection[int], targets: Collection[int]
) -> tuple[Survey, Answers[None]]:
    """Write the shards at `targets` anew, from those at `positions`."""
    found = survey(shards, pack, positions, targets)
    if min(found.good) < shards.scheme.needed and (found.failed or len(positions) < shards.scheme.total):
        targets = set(targets) & found.missing  # noise waits until every store has had its say
    if max(found.good) < shards.scheme.needed:
        targets = ()
    names = shards.cipher(pack).shard_names
    written = shards.stores.ask_all(
        lambda position: shards.stores[position].write(names[position], found.rebuilt[position]),
        seconds=write_seconds(pack.shard_size),
        positions=targets,
    )
    return found, written
