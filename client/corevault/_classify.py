"""Run a classifier over a dataset: here, or in the service that has the model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from corevault._loading.choosing import nothing_selected, select, whole_number
from corevault_engine.chunks import as_file
from corevault_engine.errors import InvalidArgument, Unavailable
from corevault_engine.inference.predictions import BATCH_SIZE, TOP, Prediction

if TYPE_CHECKING:
    from torch.nn import Module

    from corevault._dataset import Dataset
    from corevault._http import Http
    from corevault_engine.inference.preprocessing import Preprocess
    from corevault_engine.selection import Selection

    Model: TypeAlias = str | os.PathLike[str] | Module


def classify(
    dataset: Dataset,
    model: Model,
    *,
    prefix: str = "",
    top: int = TOP,
    defence: str | None = None,
    batch_size: int = BATCH_SIZE,
    local: bool = False,
    preprocess: Preprocess | None = None,
    classes: Sequence[str] | None = None,
    device: str | None = None,
) -> Iterator[Prediction]:
    """The `top` classes of each image, in storage order.

    `model` is a timm name, a `torch.export` file or a module. On a remote vault a name goes to the service,
    unless `local`. `preprocess` (a PIL image to a CHW tensor) and `classes` replace the model's own.
    """
    from corevault._remote import RemoteBackend

    selection, backend = select(dataset, prefix, None), dataset._backend
    options: dict[str, Any] = {
        "top": whole_number("top", top, 1),
        "batch_size": whole_number("batch_size", batch_size, 1),
        "defence": defence,
    }
    if isinstance(backend, RemoteBackend) and isinstance(model, str | os.PathLike) and not local:
        if any(option is not None for option in (preprocess, classes, device)):
            raise InvalidArgument("The service chooses preprocess, classes and device. Add local=True.")
        served = _served(backend.http, selection, {"model": os.fspath(model), **options})
        next(served)  # a refusal is raised now, as it is by an embedded vault
        return filter(None, served)

    plan = backend.plan(selection)
    if not plan.images:
        raise nothing_selected(selection)
    from corevault_engine.inference import classification, models

    model = Path(model) if isinstance(model, os.PathLike) else model
    classifier = models.load(model, preprocess=preprocess, classes=classes, device=device)
    return classification.classify(classifier, backend.stream(plan.selection, plan.slices()), **options)


def _served(http: Http, selection: Selection, options: dict[str, Any]) -> Iterator[Prediction | None]:
    """None once a request is accepted. A stream that breaks is taken up where it stopped."""
    from corevault._http import Interrupted, Retries
    from corevault._remote import dataset_path
    from corevault_engine.inference.lines import End, Line, Start

    asked = {**options, "prefix": selection.prefix, "skip": 0}
    retries = Retries(http.url)
    while True:
        try:
            with http.open("POST", dataset_path(selection.dataset, "classify"), json=asked) as response:
                for text in as_file(response.iter_bytes()):
                    if not text.endswith(b"\n"):
                        break
                    match http.parse(Line, text):
                        case Start(snapshot, images):
                            if not images:
                                raise nothing_selected(selection)
                            asked["snapshot"] = snapshot
                            yield None
                        case End(done=True):
                            return
                        case End(problem=problem):
                            raise problem.error() if problem else Unavailable("The service gave up.")
                        case prediction:
                            asked["skip"] += 1
                            retries.reset()
                            yield prediction
            raise Interrupted("the stream ended early")
        except Interrupted as interruption:
            retries.pause(interruption)
