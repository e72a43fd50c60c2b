"""Request bodies as items to store. A body is read only as fast as it is used."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import anyio.from_thread
from fastapi import Request
from pydantic import ValidationError

from corevault_engine import wire
from corevault_engine.errors import BadInput, Error, TooLarge
from corevault_engine.images.items import Item, Refusal
from corevault_engine.images.label_files import is_label_file
from corevault_engine.images.names import clean_name
from corevault_engine.images.sources import check_size
from corevault_engine.limits import MAX_NAME_BYTES
from corevault_services.allowance import SMALL_BYTES, WAIT_SECONDS, Allowance

_PULL_BYTES = 1 << 20
_NPY_HEADER_BYTES = 4096


def chunks(request: Request) -> Iterator[bytes]:
    """For a route that runs in a worker thread."""
    stream = request.stream()

    async def pull() -> bytes:
        parts, size = [], 0
        while size < _PULL_BYTES and (part := await anext(stream, b"")):
            parts.append(part)
            size += len(part)
        return b"".join(parts)

    return iter(lambda: anyio.from_thread.run(pull), b"")


def whole(request: Request, allowance: Allowance, held: ExitStack) -> bytes:
    """The body, counted against `allowance` as it arrives, until `held` is closed."""
    body = io.BytesIO()
    for chunk in chunks(request):
        held.enter_context(allowance.using(len(chunk)))
        body.write(chunk)
    return body.getvalue()


def in_turn(request: Request, places: Allowance, held: ExitStack) -> Iterator[bytes]:
    """The chunks. Once the body proves large, it waits for a place, and keeps that until `held` is closed."""
    size = 0
    for chunk in chunks(request):
        if size <= SMALL_BYTES < size + len(chunk):
            held.enter_context(places.using(1, WAIT_SECONDS))
        size += len(chunk)
        yield chunk


def uploads(body: IO[bytes], allowance: Allowance) -> Iterator[Item | Refusal]:
    """Raises where the frames themselves are wrong, as nothing after that can be trusted."""
    for count, line in enumerate(iter(lambda: body.readline(wire.MAX_UPLOAD_LINE_BYTES), b""), 1):
        if count > wire.MAX_UPLOADS:
            raise TooLarge(f"A request takes up to {wire.MAX_UPLOADS:,} files. Send the rest in another.")
        upload = _upload(line, count)
        check_size(upload.size - upload.array * _NPY_HEADER_BYTES)
        with allowance.using(upload.size):
            content = body.read(upload.size)
            if len(content) < upload.size:
                raise BadInput(f"The body ends inside file {count}. Send it again.")
            yield _item(upload, content)


def _upload(line: bytes, count: int) -> wire.Upload:
    try:
        upload = wire.parse(wire.Upload, line)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))[:100]} {fault['msg']}".strip()
        raise BadInput(f"The line before file {count} is not JSON with its name and size: {cause}.") from None
    if upload.size < 0 or not line.endswith(b"\n"):
        raise BadInput(f"The line before file {count} has a negative size, or no newline.")
    return upload


def _item(upload: wire.Upload, content: bytes) -> Item | Refusal:
    try:
        source = wire.from_npy(content) if upload.array else content
        label_file = upload.label_file and clean_name(upload.label_file)
        if label_file is not None and not is_label_file(label_file):
            raise BadInput("`label_file` is the path of a metadata.csv or metadata.jsonl.")
        return Item(clean_name(upload.name), source, upload.label, upload.metadata, label_file)
    except Error as error:
        return Refusal(upload.name[:MAX_NAME_BYTES], error)
