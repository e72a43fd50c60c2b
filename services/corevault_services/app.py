"""The chosen services, as one application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio.to_thread
from fastapi import Depends, FastAPI
from pydantic import TypeAdapter

from corevault_engine import wire
from corevault_engine.errors import Unavailable
from corevault_engine.vault.opened import OpenVault
from corevault_services import probes, problems
from corevault_services.administration import access, overview, upkeep
from corevault_services.audit import routes as audit
from corevault_services.console import routes as console
from corevault_services.gate import Gate, Metrics
from corevault_services.ingest import routes as ingest
from corevault_services.reconstruction import classify
from corevault_services.reconstruction import routes as reconstruction
from corevault_services.state import Options, Service

ROUTERS = {
    "ingest": [ingest.router],
    "reconstruction": [reconstruction.router, classify.router],
    "audit": [audit.router],
}


class Misdirected(Unavailable):
    http_status = 421


def build_app(vault: OpenVault, options: Options) -> FastAPI:
    service, metrics = Service(vault, options), Metrics()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # A thread for each request that the gate admits, so that slow ones cannot starve the rest.
        anyio.to_thread.current_default_thread_limiter().total_tokens = options.max_requests + 1
        yield

    app = FastAPI(
        title="corevault",
        version=version("corevault"),
        lifespan=lifespan,
        docs_url=None,  # those pages load scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        # Spans would carry URLs, which hold names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.add_middleware(Gate, service=service, metrics=metrics)
    problems.install(app, service)
    app.include_router(probes.router(service, metrics))
    failures = problems.documented(401, 403, 404, 408, 413, 422, 429, 503)
    for router in (overview.router, access.router, upkeep.router):
        app.include_router(router, responses=failures)
    # Every process has every route, so that its schema is right for a whole cluster.
    for name, routers in ROUTERS.items():
        refusals = [] if name in options.services else [_refusal(name)]
        for router in routers:
            app.include_router(router, dependencies=refusals, responses=failures | problems.documented(421))
    if "console" in options.services:
        app.include_router(console.router)
    app.openapi()["components"]["schemas"].setdefault("Problem", TypeAdapter(wire.Problem).json_schema())
    return app


def _refusal(service: str) -> Any:
    async def refuse() -> None:
        raise Misdirected(f"This process does not run the {service} service. Ask one that does.")

    return Depends(refuse)
