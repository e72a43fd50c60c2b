"""Errors as RFC 9457 problem documents, in responses and in the schema."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from corevault_engine import wire
from corevault_engine.errors import Error, InvalidArgument, NotFound
from corevault_services.logs import log
from corevault_services.state import Service

RETRY_SECONDS = 1


class NotAcceptable(InvalidArgument):
    http_status = 406


def problem_response(problem: wire.Problem, headers: Mapping[str, str] | None = None) -> Response:
    response = Response(wire.dump(problem), problem.status, headers, wire.PROBLEM)
    if problem.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if problem.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


def error_response(service: Service, error: Error) -> Response:
    if error.http_status >= HTTPStatus.INTERNAL_SERVER_ERROR and not isinstance(error, ValueError):
        log.warning("unavailable", extra={"fields": {"detail": str(error)}})
    return problem_response(service.redact.problem(error))


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can fail in these ways."""
    content = {wire.PROBLEM: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def install(app: FastAPI, service: Service) -> None:
    @app.exception_handler(Error)
    async def own(_: Request, error: Error) -> Response:
        return error_response(service, error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):  # as from `curl -d` alone
            return error_response(
                service, InvalidArgument("Send `Content-Type: application/json` with JSON.")
            )
        faults = (f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}" for fault in error.errors()[:5])
        return error_response(service, InvalidArgument("; ".join(faults)))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, Error):  # raised while FastAPI read a body
            return error_response(service, error.__cause__)
        if error.status_code == HTTPStatus.NOT_FOUND:
            return error_response(
                service, NotFound("This service has no such route. /openapi.json lists them.")
            )
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return error_response(service, InvalidArgument(error.detail))
        title = HTTPStatus(error.status_code).phrase
        allowed = {"Allow": ", ".join(_methods(app, request.scope["path"]))}
        return problem_response(wire.Problem("about:blank", title, error.status_code, error.detail), allowed)


def _methods(app: FastAPI, path: str) -> list[str]:
    """Starlette would name only those of the first route with this path."""
    routes = app.openapi()["paths"].items()
    patterns = (
        (compile_path(route.replace("{name}", "{name:path}"))[0], methods) for route, methods in routes
    )
    return sorted(
        {method.upper() for pattern, methods in patterns if pattern.match(path) for method in methods}
    )
