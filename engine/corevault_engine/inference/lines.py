"""The JSON lines of a classifying service: a Start, a Prediction for each image, and an End."""

from dataclasses import dataclass
from typing import Any

from corevault_engine.inference.predictions import Prediction
from corevault_engine.wire import Problem

MEDIA_TYPE = "application/x-ndjson"


@dataclass(frozen=True)
class Start:
    snapshot: int  # with `skip`, it takes up a stream that broke
    images: int


@dataclass(frozen=True)
class End:
    done: bool
    problem: Problem | None = None


Line: Any = Start | Prediction | End
