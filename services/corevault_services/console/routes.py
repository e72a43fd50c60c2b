"""The console's files. They hold no data, so they need no token."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Response

from corevault_engine.errors import NotFound

router = APIRouter(include_in_schema=False)

_STATIC = files(__package__) / "static"
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


@router.get("/")
def page() -> Response:
    return asset("index.html")


@router.get("/console/{name}")
def asset(name: str) -> Response:
    found = {file.name: file for file in _STATIC.iterdir()}
    if name not in found:
        raise NotFound("The console has no such file.")
    headers = {"Content-Security-Policy": _policy(), "Referrer-Policy": "no-referrer"}
    return Response(found[name].read_bytes(), headers=headers, media_type=_TYPES[name.rpartition(".")[2]])


@cache
def _policy() -> str:
    # An audit's report is shown in a frame, which inherits this policy and has one inline style sheet.
    report_style = (files("corevault_engine.audit") / "page.css").read_bytes()
    style_hash = base64.b64encode(hashlib.sha256(report_style).digest()).decode()
    return "; ".join(
        (
            "default-src 'none'",
            "script-src 'self'",
            f"style-src 'self' 'sha256-{style_hash}'",
            "img-src 'self' blob: data:",
            "connect-src 'self'",
            "frame-src blob:",
            "base-uri 'none'",
            "form-action 'none'",
            "frame-ancestors 'none'",
            "require-trusted-types-for 'script'",
            "trusted-types 'none'",
        )
    )
