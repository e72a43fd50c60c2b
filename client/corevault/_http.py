"""Requests to the services: time-outs, retries, and their errors as the SDK's own."""

import os
import random
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar

import httpx
from pydantic import ValidationError

from corevault_engine import wire
from corevault_engine.errors import Error, InvalidArgument, TooLarge, Unavailable

T = TypeVar("T")

CONNECT_SECONDS, SILENCE_SECONDS = 5.0, 120.0
ATTEMPTS = 7  # about six seconds of pauses
BUSY_SECONDS = 60.0  # how long a busy service is waited for

_TRANSIENT = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class Interrupted(Exception):
    """The exchange broke off, and may be tried again."""

    def __init__(self, cause: object, wait: float | None = None) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.wait = wait  # the seconds that a busy service asked for


class Retries:
    def __init__(self, url: str) -> None:
        self._url = url
        self.reset()

    def reset(self) -> None:
        self._failures, self._waited = 0, 0.0

    def pause(self, interruption: Interrupted) -> None:
        """Sleep before the next try, or raise if there have been enough."""
        self._failures += interruption.wait is None
        self._waited += interruption.wait or 0
        if self._failures >= ATTEMPTS or self._waited > BUSY_SECONDS:
            raise Unavailable(
                f"{self._url} does not answer: {str(interruption).rstrip('.')}. "
                "Is `corevault serve` running there?"
            ) from None
        time.sleep((interruption.wait or 0.05 * 2**self._failures) * random.uniform(0.75, 1.25))


class Http:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InvalidArgument(f"The vault's URL is not valid: {error}.") from None
        if not parsed.host or parsed.userinfo or parsed.query:
            raise InvalidArgument(
                "A vault's URL is http[s]://host[:port]. The token goes in COREVAULT_TOKEN."
            )
        self.url, self._token = url.rstrip("/"), token and token.strip()
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise InvalidArgument("The token has characters that no token has.")
        self._clients: dict[int, httpx.Client] = {}  # by process: sockets do not survive a fork

    def __reduce__(self) -> tuple[type["Http"], tuple[str, str | None]]:
        return Http, (self.url, self._token)

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def call(
        self,
        kind: type[T],
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        json: object = None,
        body: Callable[[], Iterable[bytes]] | None = None,
        headers: Mapping[str, str] | None = None,
        slow: bool = False,
        repeatable: bool = True,
    ) -> T:
        """`body` is called for each try. Every try has the same idempotency key, so a write is made once."""
        headers = {"Accept": "application/json", "Idempotency-Key": uuid.uuid4().hex, **(headers or {})}
        retries = Retries(self.url)
        while True:
            try:
                content = body and body()
                with self.open(
                    method, path, query=query, json=json, content=content, headers=headers, slow=slow
                ) as response:
                    return self.parse(kind, response.read())
            except Interrupted as interruption:
                unsent = interruption.wait or isinstance(interruption.__cause__, httpx.ConnectError)
                if not repeatable and not unsent:
                    raise Unavailable(
                        f"The request to {self.url} broke off ({interruption}), and may have worked."
                    ) from None
                retries.pause(interruption)

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        slow: bool = False,
        **request: Any,
    ) -> Iterator[httpx.Response]:
        """One try. Raises Interrupted, also while the response is read, if another may succeed."""
        params = {name: value for name, value in (query or {}).items() if value is not None}
        timeout = httpx.Timeout(
            SILENCE_SECONDS, connect=CONNECT_SECONDS, read=None if slow else SILENCE_SECONDS
        )
        try:
            with self._client().stream(
                method, self.url + path, params=params, timeout=timeout, **request
            ) as response:
                if not response.is_success:
                    raise self._failure(response)
                yield response
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise Unavailable(
                f"{self.url} was silent for {SILENCE_SECONDS:g} s. Run the command again."
            ) from None
        except httpx.TransportError as error:
            raise Interrupted(error) from error

    def parse(self, kind: type[T], text: bytes) -> T:
        try:
            return wire.parse(kind, text)
        except ValidationError:
            raise Unavailable(f"{self.url} answers, but not as this release of corevault does.") from None

    def _client(self) -> httpx.Client:
        if os.getpid() not in self._clients:
            headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
            client = httpx.Client(headers=headers, limits=httpx.Limits(max_connections=None))
            self._clients.setdefault(os.getpid(), client)
        return self._clients[os.getpid()]

    def _failure(self, response: httpx.Response) -> Error | Interrupted:
        status, text = response.status_code, response.read()
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            asked = response.headers.get("retry-after", "")
            return Interrupted("it is too busy", min(max(int(asked), 1), 10) if asked.isdecimal() else 1)
        if status == HTTPStatus.REQUEST_TIMEOUT:
            return Interrupted("the body came too slowly")
        if response.headers.get("content-type") == wire.PROBLEM:
            return self.parse(wire.Problem, text).error()
        if status in _TRANSIENT:
            return Interrupted(f"a proxy answered {status}")
        kind = TooLarge if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE else Unavailable
        return kind(f"{self.url} answered {status} {response.reason_phrase}, and not as corevault does.")
