"""What every request passes first: the limits, the log and the metrics."""

import re
import time
from contextlib import nullcontext
from http import HTTPStatus
from urllib.parse import unquote_to_bytes

import anyio
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corevault_engine import wire
from corevault_engine.errors import BadInput, Error, TooLarge, Unavailable
from corevault_engine.limits import MAX_FILE_BYTES
from corevault_services.logs import log
from corevault_services.problems import error_response, problem_response
from corevault_services.state import Service

MAX_JSON_BYTES = 8 << 20
BODY_SILENCE_SECONDS = 60
HUNG_UP = 499  # the status that proxies log for it

_PROBES = ("/healthz", "/metrics")
_UPLOAD = re.compile("/v1/datasets/[^/]+/images(/|$)")
_SAFE_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "no-store",
}


class BodyTimeout(Unavailable):
    http_status = 408


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = ("method", "route")
        self.requests = Counter(
            "corevault_requests", "Requests answered", (*labels, "status"), registry=registry
        )
        self.seconds = Histogram("corevault_request_seconds", "Time to answer", labels, registry=registry)
        self.active = Gauge("corevault_active_requests", "Requests being answered", registry=registry)
        self.body_bytes = Counter(
            "corevault_body_bytes", "Bytes of bodies", ("direction",), registry=registry
        )
        self.stores_up = Gauge(
            "corevault_stores_up", "Stores that answered the last probe", registry=registry
        )


class Gate:
    def __init__(self, app: ASGIApp, service: Service, metrics: Metrics) -> None:
        self._app, self._service, self._metrics = app, service, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, exchange = time.perf_counter(), _Exchange(scope, receive, send)
        admitted = nullcontext() if scope["path"] in _PROBES else self._service.requests.using(1)
        try:
            with admitted, self._metrics.active.track_inprogress():
                exchange.check()
                await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            exchange.status = HUNG_UP
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("request failed")
            if not exchange.status:
                failed = wire.Problem(
                    "about:blank", "Internal Server Error", 500, "The service's log has more."
                )
                response = (
                    error_response(self._service, error)
                    if isinstance(error, Error)
                    else problem_response(failed)
                )
                await response(scope, receive, exchange.send)
        finally:
            self._record(scope, exchange, time.perf_counter() - began)

    def _record(self, scope: Scope, exchange: "_Exchange", seconds: float) -> None:
        # The route's template, never the path, which holds names.
        route = getattr(scope.get("route"), "path_format", "other")
        method = (
            scope["method"]
            if route != "other" and exchange.status != HTTPStatus.METHOD_NOT_ALLOWED
            else "other"
        )
        self._metrics.requests.labels(method, route, exchange.status).inc()
        self._metrics.seconds.labels(method, route).observe(seconds)
        self._metrics.body_bytes.labels("in").inc(exchange.received)
        self._metrics.body_bytes.labels("out").inc(exchange.sent)
        if route not in (*_PROBES, "/readyz"):
            fields = {
                "method": method,
                "route": route,
                "status": exchange.status,
                "seconds": round(seconds, 4),
            }
            log.info("request", extra={"fields": fields})


class _Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self.status = self.received = self.sent = 0
        self._body_done = False

    def check(self) -> None:
        """Servers replace bad UTF-8, and routes ignore a last newline. Either would change a name."""
        try:
            target = unquote_to_bytes(self._scope["raw_path"]).decode()
            unquote_to_bytes(self._scope["query_string"]).decode()
        except UnicodeDecodeError:
            raise BadInput("The URL is not percent-encoded UTF-8.") from None
        if "\n" in target:
            raise BadInput("The path holds a control character.")
        self._check_size(int(Headers(scope=self._scope).get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        method, is_upload = self._scope["method"], _UPLOAD.match(self._scope["path"])
        if is_upload and method == "POST":
            return  # each file of a batch is checked as it comes
        if is_upload and method == "PUT":
            framed = Headers(scope=self._scope).get("content-type") in (wire.UPLOADS, wire.NPY)
            if size > MAX_FILE_BYTES + framed * wire.MAX_UPLOAD_LINE_BYTES:
                raise TooLarge(f"The file is over the limit of {MAX_FILE_BYTES >> 30} GiB.")
        elif size > MAX_JSON_BYTES:
            raise TooLarge(f"The body is over the limit of {MAX_JSON_BYTES >> 20} MiB.")

    async def receive(self) -> Message:
        # Once the response has begun, this only listens for a hang-up.
        waiting_for_body = not self._body_done and not self.status
        with anyio.move_on_after(BODY_SILENCE_SECONDS if waiting_for_body else None):
            message = await self._receive()
            self._body_done = not message.get("more_body")
            self.received += len(message.get("body", b""))
            self._check_size(self.received)
            return message
        raise BodyTimeout(f"No more of the body came in {BODY_SILENCE_SECONDS} s. Send it again.")

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = MutableHeaders(scope=message)
            for name, value in _SAFE_HEADERS.items():
                headers.setdefault(name, value)
        self.sent += len(message.get("body", b""))
        await self._send(message)
