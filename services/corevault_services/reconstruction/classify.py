"""Predictions from the models that the operator listed. No pixels leave."""

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from corevault_engine import wire
from corevault_engine.errors import Error, InvalidArgument, MissingExtra, NotFound, Unavailable
from corevault_engine.images.names import clean_name, clean_prefix
from corevault_engine.inference import lines
from corevault_engine.inference.predictions import BATCH_SIZE, TOP
from corevault_engine.results import Stored
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.vault import reading
from corevault_services.allowance import Allowance
from corevault_services.callers import Caller, on_dataset
from corevault_services.logs import log
from corevault_services.problems import documented
from corevault_services.reconstruction.routes import Count
from corevault_services.streaming import stream_response
from corevault_services.strict import Strict

if TYPE_CHECKING:
    from corevault_engine.inference.classifier import Classifier

router = APIRouter(prefix="/v1/datasets/{dataset}", tags=["reconstruction"])

MAX_RUNNING = 8  # in one process, as each holds some batches of pixels

_running, _loading = Allowance(MAX_RUNNING), threading.Lock()


class Asked(Strict):
    model: str = Field(max_length=1024, description="One that the operator listed with `serve --model`.")
    prefix: str = ""
    name: str | None = Field(None, description="One image, in place of a prefix.")
    top: Count = Field(TOP, ge=1)
    defence: str | None = Field(None, max_length=100)
    batch_size: Count = Field(BATCH_SIZE, ge=1)
    snapshot: Count | None = Field(None, description="From the first line of an earlier answer.")
    skip: Count = Field(0, description="How many predictions that answer gave before it broke.")


@router.post(
    "/classify",
    response_class=Response,
    responses={
        200: {"content": {lines.MEDIA_TYPE: {"schema": {"type": "string"}}}},
        **documented(408, 410, 413),
    },
)
def classify(caller: Annotated[Caller, on_dataset("infer", "read")], asked: Asked) -> Response:
    """JSON lines: the snapshot and its count of images; each image's name, label and best classes; and
    last `done`, which is false beside a problem. Scope: infer or read."""
    pieces = _answer(caller, asked, _listed(caller.service.models, asked.model))
    next(pieces)
    return stream_response(pieces, lines.MEDIA_TYPE)


def _answer(caller: Caller, asked: Asked, model: str) -> Generator[bytes, None, None]:
    """The first piece is empty, and comes once all that can be refused with a status has been."""
    with _running.using(1):
        from corevault_engine.inference import classification

        start, stream = _records(caller, asked)
        with _loading:
            classifier = _load(model)
        predictions = classification.classify(
            classifier, stream, top=asked.top, defence=asked.defence, batch_size=asked.batch_size
        )
        yield b""
        yield wire.dump(start) + b"\n"
        end = lines.End(True)
        try:
            for prediction in predictions:
                caller.hand_over("classify", [prediction.name])
                yield wire.dump(prediction) + b"\n"
        except Exception as error:  # a model may raise anything, and the client must not try for ever
            known = error if isinstance(error, Error) else _own_fault("The model failed.")
            end = lines.End(False, caller.service.redact.problem(known))
        yield wire.dump(end) + b"\n"


def _records(caller: Caller, asked: Asked) -> tuple[lines.Start, Iterable[Stored]]:
    if asked.name is not None and asked.prefix:
        raise InvalidArgument("Give `name` or `prefix`, not both.")
    prefix = clean_prefix(asked.prefix) if asked.name is None else clean_name(asked.name)
    plan = reading.plan(caller.vault, Selection(caller.dataset, prefix, asked.snapshot))
    snapshot = plan.selection.snapshot or 0
    if asked.name is not None:
        return lines.Start(snapshot, 1), reading.fetch(caller.vault, plan.selection, [prefix])[asked.skip :]
    stream = reading.stream(caller.vault, plan.selection, _slices(plan, asked.skip))
    return lines.Start(snapshot, plan.images), stream


def _slices(plan: Plan, skip: int) -> Iterator[Slice]:
    for part in plan.parts:
        if skip < part.images:
            yield Slice(part.id, max(skip, 0), part.images)
        skip -= part.images


def _listed(models: Sequence[str], asked: str) -> str:
    """A model also goes by the last part of its name, so that callers need not know the service's paths."""
    if asked in models:
        return asked
    found = {model for model in models if PurePath(model).name == asked.removeprefix("timm/")}
    if len(found) == 1:
        return found.pop()
    offered = ", ".join(PurePath(model).name for model in models) or "none"
    raise NotFound(
        f"This service does not offer the model {asked!r}. It offers: {offered}. Its operator lists models "
        "with `corevault serve --model`. With a read token, `local` runs any model on your own machine."
    )


@cache
def _load(model: str) -> "Classifier":
    from corevault_engine.inference import models

    try:
        return models.load(model)
    except MissingExtra:
        raise
    except Exception as error:  # not the caller's fault, and the message may hold a path
        raise _own_fault("The service cannot load that model.", str(error)) from None


def _own_fault(message: str, detail: str = "") -> Unavailable:
    log.exception(message, extra={"fields": {"detail": detail}})
    return Unavailable(f"{message} Its operator will find more in the service's log.")
