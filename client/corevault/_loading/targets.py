"""From labels to class numbers."""

from collections.abc import Iterable, Sequence

from corevault_engine.errors import InvalidArgument
from corevault_engine.images.items import Label
from corevault_engine.inference.predictions import class_number

UNLABELLED = -1


def number_classes(labels: Iterable[Label]) -> dict[str, int]:
    """As ImageFolder does, in the order of their names; but whole numbers stand for themselves."""
    names = sorted({str(label) for label in labels if label is not None})
    numbers = {name: number for name in names if (number := class_number(name)) is not None}
    if len(numbers) == len(names):
        return dict(sorted(numbers.items(), key=lambda pair: pair[1]))
    return {name: number for number, name in enumerate(names)}


def given_classes(classes: Sequence[str | int]) -> dict[str, int]:
    if isinstance(classes, str | set | frozenset | dict):
        raise InvalidArgument("`classes` is a list of labels, in the order of their class numbers.")
    numbers = {str(label): number for number, label in enumerate(classes)}
    if len(numbers) < len(classes):
        raise InvalidArgument("`classes` lists a label twice. Give each once.")
    return numbers


def check_known(labels: Iterable[Label], numbers: dict[str, int]) -> None:
    if unknown := [label for label in labels if label is not None and str(label) not in numbers]:
        raise InvalidArgument(
            f"The loader has no class number for {len(unknown):,} of the labels, such as {unknown[0]!r}. "
            "List every label in `classes`, or give `target`, or pin the dataset with `snapshot`."
        )
