"""Responses that are made only as fast as the client reads them."""

from collections.abc import Generator

import anyio
from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from corevault_services.allowance import SMALL_BYTES


class _Closing(StreamingResponse):
    def __init__(self, pieces: Generator[bytes, None, None], media_type: str) -> None:
        super().__init__(pieces, media_type=media_type)
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # after a hang-up, the garbage collector would stop its threads on the event loop
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._pieces.close)


def stream_response(pieces: Generator[bytes, None, None], media_type: str) -> StreamingResponse:
    return _Closing(pieces, media_type)


def file_response(body: bytes, headers: dict[str, str], media_type: str) -> Response:
    """The server would copy a large body whole into its buffer, where no limit counts it."""
    if len(body) <= SMALL_BYTES:
        return Response(body, headers=headers, media_type=media_type)
    pieces = (body[start : start + SMALL_BYTES] for start in range(0, len(body), SMALL_BYTES))
    response = stream_response(pieces, media_type)
    response.headers.update(headers | {"Content-Length": str(len(body))})
    return response
