"""Uploads, relabelling and deletion."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field, Json, StrictInt, StrictStr

from corevault_engine import wire
from corevault_engine.chunks import as_file
from corevault_engine.descriptions import clean_label
from corevault_engine.errors import BadInput, InvalidArgument
from corevault_engine.images.items import Item, Refusal
from corevault_engine.images.names import clean_name
from corevault_engine.results import WriteResult
from corevault_engine.settings import DEFAULT_PSNR, MAX_PSNR, MIN_PSNR, Format, PutOptions
from corevault_engine.vault import ingest
from corevault_engine.vault.changes import Delete, Permit, Put, Relabel
from corevault_services.allowance import Allowance
from corevault_services.callers import Caller, on_dataset
from corevault_services.ingest import answers, batches, bodies
from corevault_services.problems import documented
from corevault_services.state import Held
from corevault_services.strict import Strict

router = APIRouter(prefix="/v1/datasets/{dataset}", tags=["ingest"], responses=documented(409, 507))

Writer = Annotated[Caller, on_dataset("write")]
Deleter = Annotated[Caller, on_dataset("delete")]
RequestKey = Annotated[
    str,
    Header(
        alias="Idempotency-Key", max_length=200, description="For a day, a repeat under it changes nothing."
    ),
]
NoQuery = Annotated[Strict, Query()]

_UNSUPPORTED_HEADERS = ("If-Match", "If-Unmodified-Since", "Content-Range", "Content-Encoding")
_BYTES = {"schema": {"type": "string", "format": "binary"}}


class BatchQuery(Strict):
    psnr: float = Field(DEFAULT_PSNR, ge=MIN_PSNR, le=MAX_PSNR, description="The least PSNR, in dB.")
    exact: bool = False
    exact_glob: list[str] = Field([], max_length=100)
    format: Format = "tt"
    overwrite: bool = Field(False, description="Needs the scope delete too.")
    screen: bool = False

    def options(self, caller: Caller) -> PutOptions:
        if self.overwrite:
            caller.token.require("delete")
        return PutOptions(
            self.psnr, self.exact, tuple(self.exact_glob), self.format, self.overwrite, self.screen
        )


class PutQuery(BatchQuery):
    label: str | None = None
    metadata: Json[dict[str, Any]] | None = Field(None, description="A JSON object.")


class NewLabel(Strict):
    label: StrictStr | StrictInt | None


class Everything(Strict):
    all: bool


class Names(Strict):
    names: list[str] = Field(max_length=wire.MAX_LISTED)


@router.put(
    "/images/{name:path}",
    status_code=201,
    responses={200: {"model": WriteResult, "description": "The same content was there already."}},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": dict.fromkeys(("application/octet-stream", wire.NPY, wire.UPLOADS), _BYTES),
        }
    },
)
def put_image(
    caller: Writer,
    name: str,
    query: Annotated[PutQuery, Query()],
    request: Request,
    response: Response,
    held: Held,
    key: RequestKey = "",
) -> WriteResult:
    """Store the body, which is a file. It is durable when this answers. Scope: write."""
    name, options, permit = clean_name(name), query.options(caller), _permit(caller, request, key)
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        raise BadInput("Send the file itself as the body, as `curl -T` does, and not a form.")
    if media_type == wire.UPLOADS and (query.label is not None or query.metadata):
        raise InvalidArgument("With this Content-Type, the label and metadata go in the body's first line.")
    if options.overwrite and "if-none-match" in request.headers:
        raise InvalidArgument("A write cannot take If-None-Match. To replace nothing, leave out `overwrite`.")
    body = bodies.whole(request, caller.service.upload_bytes, held)
    if media_type == wire.UPLOADS:
        item = _only_upload(body)._replace(name=name)
    else:
        source = wire.from_npy(body) if media_type == wire.NPY else body
        item = Item(name, source, query.label, query.metadata or {})
    result = answers.told(caller, caller.service.writer.write(Put(caller.dataset, item, options, permit)))
    response.status_code = 201 if result.outcome == "stored" else 200
    return result


@router.post(
    "/images",
    response_model=wire.BatchResult,
    openapi_extra={"requestBody": {"content": {wire.UPLOADS: _BYTES}}},
)
def put_images(
    caller: Writer, query: Annotated[BatchQuery, Query()], request: Request, held: Held, key: RequestKey = ""
) -> Response:
    """Store a stream of files, each after a line such as `{"name": "a.png", "size": 1234}`. Scope: write."""
    options, permit, answer = (
        query.options(caller),
        _permit(caller, request, key),
        answers.BatchAnswer(caller),
    )

    def items() -> Iterator[Item]:
        body = as_file(bodies.in_turn(request, caller.service.large_batches, held))
        for found in bodies.uploads(body, caller.service.upload_bytes):
            if isinstance(found, Item):
                yield found
            else:
                answer.add(found)

    return answer.ending_with(batches.store(caller, items(), options, permit))


@router.patch("/images/{name:path}")
def relabel_image(
    caller: Deleter, name: str, new: NewLabel, _: NoQuery, request: Request, key: RequestKey = ""
) -> WriteResult:
    """Scope: delete."""
    change = Relabel(caller.dataset, clean_name(name), clean_label(new.label), _permit(caller, request, key))
    return answers.told(caller, caller.service.writer.write(change))


@router.delete("/images/{name:path}")
def delete_image(
    caller: Deleter, name: str, _: NoQuery, request: Request, key: RequestKey = ""
) -> WriteResult:
    """Scope: delete."""
    change = Delete(caller.dataset, clean_name(name), _permit(caller, request, key))
    return answers.told(caller, caller.service.writer.write(change))


@router.post("/deletions", response_model=wire.BatchResult)
def delete_images(
    caller: Deleter, body: Names, _: NoQuery, request: Request, key: RequestKey = ""
) -> Response:
    """Scope: delete."""
    names = list(map(clean_name, body.names))
    results = ingest.delete_many(caller.vault, caller.dataset, names, _permit(caller, request, key))
    return answers.BatchAnswer(caller).ending_with(results)


@router.delete("")
def delete_dataset(
    caller: Deleter, request: Request, query: Annotated[Everything, Query()], key: RequestKey = ""
) -> wire.Deleted:
    """Delete every image and attachment. It takes `all=true`. Scope: delete."""
    if not query.all:
        raise InvalidArgument("To delete a whole dataset, add all=true.")
    permit = _permit(caller, request, key)
    caller.log("delete", ["*"])  # first, as it may fail half way
    return wire.Deleted(ingest.delete_all(caller.vault, caller.dataset, permit))


def _permit(caller: Caller, request: Request, key: str) -> Permit:
    for header in _UNSUPPORTED_HEADERS:
        if header in request.headers:
            raise InvalidArgument(f"A write cannot take {header}. Send it whole, plain and unconditional.")
    # The query is part of the request, so that the same key with `exact` is not taken for a repeat.
    request_id = f"{caller.token.id}/{key}?".encode() + request.scope["query_string"] if key else b""
    return Permit(blind=not caller.token.has("read"), request=request_id, check=caller.confirm)


def _only_upload(body: bytes) -> Item:
    found = list(islice(bodies.uploads(io.BytesIO(body), Allowance(2 * len(body))), 2))
    if len(found) != 1:
        raise BadInput("PUT takes one file. POST a batch to the dataset's /images.")
    if isinstance(found[0], Refusal):
        raise found[0].error
    return found[0]
