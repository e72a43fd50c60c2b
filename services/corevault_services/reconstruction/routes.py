"""Downloads and lists."""

from collections.abc import Generator, Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field

from corevault_engine import previews, wire
from corevault_engine.catalog import lookup
from corevault_engine.errors import Error
from corevault_engine.images.names import clean_name, clean_prefix
from corevault_engine.parallel import batches
from corevault_engine.results import ImageInfo, Stored
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.vault import reading
from corevault_services.allowance import SMALL_BYTES, WAIT_SECONDS
from corevault_services.callers import Caller, on_dataset
from corevault_services.problems import documented
from corevault_services.reconstruction import representations
from corevault_services.state import Held
from corevault_services.streaming import file_response, stream_response
from corevault_services.strict import Strict

router = APIRouter(prefix="/v1/datasets/{dataset}", tags=["reconstruction"], responses=documented(410))

Reader = Annotated[Caller, on_dataset("read")]
Count = Annotated[int, Field(ge=0, le=1 << 53)]

FRAME_BYTES, FRAME_IMAGES = 1 << 20, 1000
NAMES_AT_ONCE, BYTES_AT_ONCE = 64, 16 << 20
_BYTES = {"schema": {"type": "string", "format": "binary"}}


class Choice(Strict):
    prefix: str = ""
    snapshot: Count | None = Field(None, description="From a plan. Without it, the present.")
    attachments: bool = False
    min_score: float | None = None
    max_score: float | None = None

    def selection(self, caller: Caller) -> Selection:
        bounds = self.min_score, self.max_score
        return Selection(caller.dataset, clean_prefix(self.prefix), self.snapshot, self.attachments, *bounds)


class PageQuery(Choice):
    after: str = Field("", description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=wire.MAX_LISTED)


class View(Strict):
    mode: Literal["rgb", "index"] | None = None
    orientation: Literal["upright", "stored"] = "upright"
    snapshot: Count | None = None
    fit: int | None = Field(None, ge=1, le=4096, description="A PNG preview, with no side longer than this.")


class Wanted(Choice):
    names: list[str] = Field([], max_length=wire.MAX_LISTED)
    slices: list[tuple[Count, Count, Count]] = Field(
        [], max_length=wire.MAX_LISTED, description="[part, start, stop], of a plan's parts."
    )


@router.get("/images")
def list_images(caller: Reader, query: Annotated[PageQuery, Query()]) -> wire.Page:
    """A page of images, in the order of their names. Scope: read."""
    found = reading.page(caller.vault, query.selection(caller), clean_prefix(query.after), query.limit + 1)
    return wire.Page(found[: query.limit], found[query.limit - 1].name if len(found) > query.limit else None)


@router.head("/images/{name:path}", response_class=Response, responses={304: {}, **documented(406)})
@router.get(
    "/images/{name:path}",
    response_model=ImageInfo,
    responses={
        200: {"content": dict.fromkeys(representations.ALL_TYPES, _BYTES)},
        304: {},
        **documented(406),
    },
)
def get_image(
    caller: Reader,
    name: str,
    view: Annotated[View, Query()],
    request: Request,
    held: Held,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """Cores as a PNG, and an exact file as its own bytes. By `Accept`: a PNG, a .npy array, the coded
    cores, or the image's description as JSON. Scope: read."""
    name, selection = clean_name(name), Selection(caller.dataset, snapshot=view.snapshot, attachments=True)
    accept, has_view = request.headers.get("accept", ""), (view.mode, view.orientation) != (None, "upright")

    def described(info: ImageInfo) -> tuple[str, dict[str, str]]:
        media_type = representations.PNG if view.fit else representations.choose(info, accept, has_view)
        return media_type, {"ETag": f'W/"{info.version}-{media_type.rpartition("/")[2]}"', "Vary": "Accept"}

    info = reading.info(caller.vault, selection, name)
    media_type, headers = described(info)
    if if_none_match == "*" or headers["ETag"].removeprefix("W/") in if_none_match:
        return Response(status_code=304, headers=headers)
    if request.method == "HEAD":
        response = Response(headers=headers, media_type=media_type)
        del response.headers["content-length"]  # not known without decoding
        return response
    if media_type == representations.JSON:
        return Response(wire.dump(info), headers=headers, media_type=media_type)
    _wait_for_room(caller, held, representations.memory(info, media_type, has_view or bool(view.fit)))
    [stored] = reading.fetch(caller.vault, selection, [name])
    media_type, headers = described(stored.info)  # it may have been replaced since
    if view.fit:
        body = previews.thumbnail(stored, view.fit, view.orientation)
    else:
        body = representations.render(stored, media_type, view.mode, view.orientation)
    caller.log("read", [name])
    return file_response(body, headers, media_type)


@router.get("/networks/{name:path}")
def get_network(caller: Reader, name: str, held: Held) -> list[wire.CoreShape]:
    """The shapes of an image's cores. Scope: read."""
    name, selection = clean_name(name), Selection(caller.dataset)
    _wait_for_room(
        caller, held, representations.memory(reading.info(caller.vault, selection, name), wire.NPY, True)
    )
    return previews.core_shapes(reading.fetch(caller.vault, selection, [name])[0])


@router.get("/labels")
def list_labels(caller: Reader, query: Annotated[Choice, Query()]) -> list[str | int | None]:
    """Each label once. Scope: read."""
    return reading.labels(caller.vault, query.selection(caller))


@router.get("/plan")
def get_plan(caller: Reader, query: Annotated[Choice, Query()]) -> Plan:
    """A snapshot, and its parts as [id, images, bytes]: groups that are read together. Scope: read."""
    return reading.plan(caller.vault, query.selection(caller))


@router.post(
    "/records",
    response_class=Response,
    responses={
        200: {"content": {wire.RECORDS: _BYTES}},
    },
)
def stream_records(caller: Reader, wanted: Wanted) -> Response:
    """The named images and then the slices, still coded, for the client to decode. Scope: read."""
    selection, names = wanted.selection(caller), list(map(clean_name, wanted.names))

    def found() -> Iterator[Stored]:
        for group in _groups(caller, selection, names):
            yield from reading.fetch(caller.vault, selection, group)
        yield from reading.stream(caller.vault, selection, map(Slice._make, wanted.slices))

    def frames() -> Generator[bytes, None, None]:
        try:
            for group in batches(found(), lambda stored: len(stored.record), FRAME_BYTES, FRAME_IMAGES):
                caller.hand_over("read", (info.name for info, _ in group))
                line = wire.dump(wire.Download([info for info, _ in group]))
                yield b"".join([line, b"\n", *(record for _, record in group)])
        except Error as error:
            yield wire.dump(wire.Download(problem=caller.service.redact.problem(error))) + b"\n"
        else:
            yield wire.dump(wire.Download(done=True)) + b"\n"

    return stream_response(frames(), wire.RECORDS)


def _wait_for_room(caller: Caller, held: Held, size: int) -> None:
    if size > SMALL_BYTES:
        # At most half, so that one stalled client does not stop every other.
        share = min(size, caller.service.options.max_download_bytes // 2)
        held.enter_context(caller.service.download_bytes.using(share, WAIT_SECONDS))


def _groups(caller: Caller, selection: Selection, names: list[str]) -> Iterator[list[str]]:
    """The names, as many at a time as fit in memory together."""
    images = lookup.by_names(caller.vault.catalog, selection, names) if len(names) > 1 else []
    sizes = {image.entry.name: image.entry.length for image in images}
    return batches(names, lambda name: sizes.get(name, 0), BYTES_AT_ONCE, NAMES_AT_ONCE)
