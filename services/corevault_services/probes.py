"""Liveness and readiness, which need no token, and metrics. They say nothing of any image."""

import threading
import time

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from corevault_engine.errors import Error, Unavailable
from corevault_engine.vault.status import check_stores
from corevault_services.callers import on_vault
from corevault_services.gate import Metrics
from corevault_services.problems import documented
from corevault_services.state import Service

FRESH_SECONDS = 1.0


def router(service: Service, metrics: Metrics) -> APIRouter:
    routes, scheme = APIRouter(tags=["probes"]), service.vault.scheme
    needed = scheme.quorum if "ingest" in service.options.services else scheme.needed
    lock, checked_at, answering = threading.Lock(), -FRESH_SECONDS, 0

    @routes.get("/healthz", response_class=PlainTextResponse)
    async def alive() -> str:
        """The process runs."""
        return "ok\n"

    @routes.get("/readyz", response_class=PlainTextResponse, responses=documented(429, 503))
    def ready() -> str:
        """The catalog, the key and enough stores are there: k to read, and one more to ingest."""
        nonlocal checked_at, answering
        with lock:  # anyone may ask, so the stores are asked at most once a second
            if time.monotonic() - checked_at >= FRESH_SECONDS:
                try:
                    answering = len(check_stores(service.vault, enough=needed).values)
                except Error:
                    answering = 0
                checked_at = time.monotonic()
                metrics.stores_up.set(answering)
        if answering < needed:
            raise Unavailable(f"Not ready: {answering} stores can be used, and {needed} are needed.")
        return "ok\n"

    @routes.get(
        "/metrics",
        response_class=PlainTextResponse,
        dependencies=[on_vault("audit")],
        responses=documented(401, 403, 503),
    )
    async def prometheus() -> Response:
        """The traffic of every dataset together, so not for a token that is limited to some. Scope: audit."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return routes
