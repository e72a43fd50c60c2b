"""Checks on which images a loader is asked for."""

import math
from numbers import Integral, Real

from corevault._dataset import Dataset
from corevault_engine.errors import InvalidArgument, NotFound
from corevault_engine.images.names import clean_prefix
from corevault_engine.selection import Selection


def select(dataset: Dataset, prefix: str, max_score: float | None, snapshot: int | None = None) -> Selection:
    check_dataset(dataset)
    if max_score is not None and (not isinstance(max_score, Real) or math.isnan(max_score)):
        raise InvalidArgument(f"`max_score` is a screening score, not {max_score!r}.")
    return Selection(
        dataset.name,
        clean_prefix(prefix),
        None if snapshot is None else whole_number("snapshot", snapshot),
        max_score=None if max_score is None else float(max_score),
    )


def check_dataset(dataset: Dataset) -> None:
    if not isinstance(dataset, Dataset):
        raise InvalidArgument(f"Pass a dataset, as from vault.dataset('pets'), not {dataset!r}.")


def whole_number(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, Integral) or not least <= int(value) < 1 << 63:
        raise InvalidArgument(f"`{name}` is a whole number from {least}, not {value!r}.")
    return int(value)


def nothing_selected(selection: Selection) -> NotFound:
    place = f"The dataset {selection.dataset!r} has no images"
    place += f" whose names start with {selection.prefix!r}" if selection.prefix else ""
    if selection.max_score is None:
        return NotFound(f"{place}. `corevault ls` shows what there is.")
    return NotFound(f"{place} that score {selection.max_score:g} or less. Only `put --screen` gives scores.")
