"""Run every method over a sample of a folder, and set like beside like."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from corevault_engine.comparison.measuring import Measurement, Original, Row, measure, summarize, top_class
from corevault_engine.comparison.methods import Method, Pixels
from corevault_engine.comparison.sampling import sample
from corevault_engine.errors import BadInput, Error, InvalidArgument
from corevault_engine.images import pictures, sources
from corevault_engine.images.items import Item, Label, Refusal

if TYPE_CHECKING:
    from corevault_engine.inference.classifier import Classifier

DEFAULT_MOST_IMAGES = 1000


@dataclass(frozen=True)
class Table:
    """Every row covers the same images."""

    images: int
    rows: list[Row]


@dataclass
class Comparison:
    found: int  # image files in the folder
    measured: int = 0
    kept_exact: int = 0  # of those sampled: masks, drawings and the like, which no setting changes
    refused: list[tuple[str, str]] = field(default_factory=list)  # of those sampled: the name, and why
    not_run: list[str] = field(default_factory=list)  # methods for which every image was too large
    tables: list[Table] = field(default_factory=list)  # all the images, then each subset that a method took


def compare_folder(
    folder: Path,
    methods: Sequence[Method],
    *,
    classifier: "Classifier | None" = None,
    count: int | None = None,
    seconds: float = 60,
    advance: Callable[[int], None] = lambda _: None,
) -> Comparison:
    """Measure `count` photographs, or else as many as fit in about `seconds`."""
    if count is not None and count < 1:
        raise InvalidArgument(f"The count of images must be at least 1, not {count}.")
    # Spares stand in for the files that turn out not to be photographs.
    entries, found = sample(folder, 4 * max(count or 0, DEFAULT_MOST_IMAGES))
    comparison = Comparison(found)
    originals: list[Original] = []
    results: dict[Method, dict[int, Measurement]] = {method: {} for method in methods}
    start = math.inf
    for item, size, pixels in _photographs(entries, comparison):
        if not originals:
            _warm_up(methods, pixels)
            start = time.monotonic()
        for method, done in results.items():
            if method.takes(pixels) and len(done) != method.max_images:
                done[len(originals)] = measure(method, pixels, classifier)
        file = Measurement(size, predicted=top_class(pixels, classifier))
        originals.append(Original(pixels.size, file, _class_number(item.label)))
        advance(1)
        after_another = (time.monotonic() - start) * (1 + 1 / len(originals))
        if len(originals) == (count or DEFAULT_MOST_IMAGES) or (count is None and after_another > seconds):
            break
    if not originals:
        raise BadInput(_why_nothing(folder, comparison))
    comparison.measured = len(originals)
    comparison.not_run = list(dict.fromkeys(method.name for method, done in results.items() if not done))
    comparison.tables = _tables(originals, results)
    return comparison


def _photographs(entries: list[Item | Refusal], tally: Comparison) -> Iterator[tuple[Item, int, Pixels]]:
    for entry in entries:
        try:
            if isinstance(entry, Refusal):
                raise entry.error
            picture = pictures.examine(entry.name, sources.load(entry.source))
        except Error as error:
            tally.refused.append((entry.name, str(error)))
            continue
        if picture.photograph is not None:
            yield entry, picture.size, picture.photograph
        elif picture.attachment:
            tally.found -= 1
        else:
            tally.kept_exact += 1


def _warm_up(methods: Sequence[Method], pixels: Pixels) -> None:
    """Compiling and loading libraries are no part of an image's time."""
    for method in methods:
        measure(method, np.ascontiguousarray(pixels[:64, :64]))


def _class_number(label: Label) -> int | None:
    if isinstance(label, str):
        return int(label) if label.isdecimal() else None
    return label


def _tables(originals: list[Original], results: dict[Method, dict[int, Measurement]]) -> list[Table]:
    subsets = dict.fromkeys(
        [tuple(range(len(originals))), *(tuple(done) for done in results.values() if done)]
    )
    tables = []
    for subset in sorted(subsets, key=len, reverse=True):
        chosen = [originals[index] for index in subset]
        rows = [summarize(None, [original.file for original in chosen], chosen)]
        for method, done in results.items():
            if done.keys() >= set(subset):
                rows.append(summarize(method, [done[index] for index in subset], chosen))
        tables.append(Table(len(subset), rows))
    return tables


def _why_nothing(folder: Path, comparison: Comparison) -> str:
    lines = [f"{folder} has no photograph to compare. Give a folder of 8-bit grey or RGB photographs."]
    if comparison.kept_exact:
        lines.append(f"Masks, drawings and the like, which a vault stores exact: {comparison.kept_exact:,}.")
    return "\n".join(lines + [f"  {name}  {why}" for name, why in comparison.refused[:3]])
