"""What each kind of write may do to a name, given what the name holds and who else is writing it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import ClassVar, NamedTuple

from sqlalchemy import Connection

from corevault_engine.catalog.entries import Details, Entry, Image
from corevault_engine.catalog.journal import Claim, Reservation
from corevault_engine.errors import Conflict, Error
from corevault_engine.images.items import Item, Label
from corevault_engine.recording import Recipe, Record
from corevault_engine.results import Outcome
from corevault_engine.settings import PutOptions
from corevault_engine.vault.reading import not_found

RELABEL, DELETE = Claim("relabel"), Claim("delete")
BUSY = "Another write to {name!r} is under way, or was cut off. Try again in a minute or two."

_recipe = lru_cache(Recipe)  # thousands of puts share one


@dataclass(frozen=True, eq=False)
class Permit:
    """What the caller may do. By default, anything."""

    blind: bool = False  # it may not learn what a name holds, so every taken name is refused alike
    request: bytes = b""  # an idempotency key: a change that was committed under it is not made again
    check: Callable[[Connection], None] | None = None  # runs in the reserving transaction, and may raise


UNRESTRICTED = Permit()


class Decision(NamedTuple):
    outcome: Outcome
    entry: Entry | None = None  # the name's next state, still without its version
    claim: Claim | None = None  # None if nothing is to be written
    record: bytes = b""
    other_label: bool = False
    degraded: bool = False  # of a write that was made before


class Situation(NamedTuple):
    image: Image | None
    reservations: Sequence[Reservation]
    lost: bool = False  # `verify` found too few shards of its record's pack

    @property
    def in_doubt(self) -> bool:
        """Whether a write that was not acknowledged may yet change the present state."""
        return any(map(self._outranks, self.reservations))

    def rivals(self) -> list[Claim]:
        """The writes that are under way."""
        return [held.claim for held in self.reservations if held.active and self._outranks(held)]

    def _outranks(self, held: Reservation) -> bool:
        if not self.image:
            return True
        entry = self.image.entry
        return held.version > (entry.version if held.claim in (RELABEL, DELETE) else entry.born)


@dataclass(slots=True)
class Put:
    dataset: str
    item: Item
    options: PutOptions
    permit: Permit = UNRESTRICTED
    size: int = 0  # of the source, where that was looked up
    tag: str = ""
    digest: str = ""
    made: tuple[Recipe, Record] | None = field(default=None, repr=False)
    refusal: Error | None = None
    has_source: bool = True
    outcome: ClassVar[Outcome] = "stored"

    @property
    def name(self) -> str:
        return self.item.name

    @property
    def intent(self) -> str:
        return self.digest

    def decide(self, situation: Situation) -> Decision | Recipe:
        """A Recipe means that the record must first be made by it."""
        if self.refusal:
            raise self.refusal.without_frames()
        image, asked, item = situation.image, self._asked(), self.item
        same = image if image and image.details.digest == self.digest else None
        if image or situation.reservations:
            self._check_free(situation, same is not None, asked)
        entry, recipe, other_label = None, asked, False
        if same:
            recipe = self._for_same_content(asked, same.details)
            entry = _described(same.entry, item)
            if other_label := entry != same.entry and not self.options.overwrite:
                entry = same.entry
            if _satisfies(same.details, recipe) and not situation.in_doubt and not situation.lost:
                if entry == same.entry:
                    return Decision("skipped", entry, other_label=other_label)
                return Decision("relabelled", entry, RELABEL)
        if self.made and same and same.details.screened and self.made[0]._replace(screen=True) == recipe:
            details, data = self.made[1]  # a score is the source's, whoever took it
            details = details._replace(screened=True, score=same.details.score)
        elif self.made and self.made[0] == recipe:
            details, data = self.made[1]
        elif self.has_source:
            return recipe
        else:  # several writers of this content, with different options
            raise Conflict(BUSY.format(name=self.name))
        described = item if entry is None else entry
        about = described.label, described.metadata, described.label_file
        entry = Entry(self.dataset, item.name, 0, 0, *about, details, 0, len(data))
        return Decision("stored", entry, Claim(self.digest, _fidelity(asked)), data, other_label)

    def drop_source(self) -> None:
        """Free a source in memory, which is many times its cores, once those are made as was asked."""
        if isinstance(self.item.source, str) or not self.made or self.options.screen:
            return
        recipe, record = self.made
        if record.details.kind == "cores" and recipe == self._asked():
            self.item, self.size, self.has_source = Item(self.name, b"", *self.item[2:]), 0, False

    def _asked(self) -> Recipe:
        options, globs = self.options, self.options.exact_globs
        exact = options.exact or (globs and any(fnmatchcase(self.name, glob) for glob in globs))
        return _recipe(None if exact else float(options.psnr), options.format, options.screen)

    def _check_free(self, situation: Situation, same: bool, asked: Recipe) -> None:
        if self.options.overwrite:
            return
        if situation.image and (self.permit.blind or not same):
            raise Conflict(
                f"The name {self.name!r} is taken."
                if self.permit.blind
                else f"{self.name!r} already holds other content. To replace it, put it with overwrite."
            )
        for claim in situation.rivals():
            harmless = claim.intent == self.digest and claim.fidelity <= _fidelity(asked)
            if not harmless and claim not in (RELABEL, DELETE):
                raise Conflict(BUSY.format(name=self.name))

    def _for_same_content(self, asked: Recipe, stored: Details) -> Recipe:
        """Never less faithful than it is, unless `overwrite` asks for other cores."""
        screen = asked.screen or stored.screened
        if stored.floor is None or asked.floor is None:
            return Recipe(None, asked.format, screen)
        if self.options.overwrite or asked.floor > (stored.psnr or math.inf):
            return asked._replace(screen=screen)
        return Recipe(stored.floor, stored.format, screen)


def _fidelity(recipe: Recipe) -> float:
    return recipe.floor or math.inf


def _satisfies(stored: Details, recipe: Recipe) -> bool:
    same_cores = stored.floor is None or (stored.floor, stored.format) == (recipe.floor, recipe.format)
    return same_cores and stored.screened == recipe.screen


def _described(entry: Entry, item: Item) -> Entry:
    """The entry with the item's label and metadata, where it has any."""
    label = entry.label if item.label is None else item.label
    if (label, item.metadata or entry.metadata) == (entry.label, entry.metadata):
        return entry
    return entry._replace(
        label=label, metadata=item.metadata or entry.metadata, label_file=item.label_file or entry.label_file
    )


@dataclass
class Relabel:
    dataset: str
    name: str
    label: Label
    permit: Permit = UNRESTRICTED
    intent = RELABEL.intent
    outcome: ClassVar[Outcome] = "relabelled"

    def decide(self, situation: Situation) -> Decision:
        if not situation.image:
            raise not_found(self.dataset, self.name)
        # Its entry would outrank that write's, and so undo a deletion or bring back old metadata.
        if any(claim != RELABEL for claim in situation.rivals()):
            raise Conflict(BUSY.format(name=self.name))
        return Decision("relabelled", situation.image.entry._replace(label=self.label), RELABEL)


@dataclass
class Delete:
    dataset: str
    name: str
    permit: Permit = UNRESTRICTED
    intent = DELETE.intent
    outcome: ClassVar[Outcome] = "deleted"

    def decide(self, situation: Situation) -> Decision:
        if not situation.image and not situation.in_doubt:
            raise not_found(self.dataset, self.name)
        return Decision("deleted", None, DELETE)


Change = Put | Relabel | Delete
