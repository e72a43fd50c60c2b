"""What classifying returns. Importing this loads no torch."""

import re
from dataclasses import dataclass

from corevault_engine.images.items import Label

TOP, BATCH_SIZE = 5, 32


@dataclass(frozen=True)
class ClassScore:
    index: int
    name: str  # the index, as text, where the model names no classes
    score: float  # a probability


@dataclass(frozen=True)
class Prediction:
    name: str  # of the image
    label: Label
    top: list[ClassScore]  # best first


def class_number(label: Label) -> int | None:
    """The label as a whole number. A folder's name is text, so "7" and "007" count too."""
    if isinstance(label, str):
        return int(label) if re.fullmatch("-?[0-9]{1,18}", label) else None
    return label


@dataclass
class Accuracy:
    """A running count over the images whose labels are class numbers."""

    images: int = 0
    first: int = 0  # the label is the best class
    among_top: int = 0

    def add(self, prediction: Prediction) -> None:
        if (number := class_number(prediction.label)) is not None and number >= 0:
            self.images += 1
            self.first += prediction.top[0].index == number
            self.among_top += any(found.index == number for found in prediction.top)

    @property
    def top_1(self) -> float | None:
        return self.first / self.images if self.images else None

    @property
    def top_k(self) -> float | None:
        return self.among_top / self.images if self.images else None
