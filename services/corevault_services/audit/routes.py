"""Running an audit, and its latest reports."""

import json
import threading
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import HTMLResponse

from corevault_engine import wire
from corevault_engine.audit.report import AuditReport, AuditSummary
from corevault_engine.catalog import audits
from corevault_engine.errors import NotFound
from corevault_services.allowance import Overloaded
from corevault_services.callers import Caller, on_vault
from corevault_services.redaction import Redactor

router = APIRouter(tags=["audit"])
Auditor = Annotated[Caller, on_vault("audit")]
AuditId = Annotated[int, Path(ge=1, lt=1 << 53)]

WAIT_SECONDS = 15.0
_running = threading.Lock()


@router.post("/v1/audits", status_code=201)
def run_audit(caller: Auditor, response: Response, cores: bool = False) -> AuditReport:
    """Answers when the audit is done. `cores` adds figures on the vault's own images. Scope: audit."""
    from corevault_engine.audit.run import audit

    if not _running.acquire(timeout=WAIT_SECONDS):
        raise Overloaded("Another audit is running. Try again in a moment.")
    try:
        report = _redacted(audit(caller.vault, cores=cores), caller.service.redact)
    finally:
        _running.release()
    with caller.vault.catalog.writing() as connection:
        caller.confirm(connection)
        number = audits.save(connection, report.created, wire.dump(report).decode())
    response.headers["Location"] = f"/v1/audits/{number}"
    return report


@router.get("/v1/audits")
def list_audits(
    caller: Auditor, limit: Annotated[int, Query(ge=1, le=audits.REPORTS_KEPT)] = 20
) -> list[AuditSummary]:
    """The newest first. Scope: audit."""
    with caller.vault.catalog.reading() as connection:
        found = audits.recent(connection, limit)
    return [AuditSummary(number, created, json.loads(text)["verdict"]) for number, created, text in found]


@router.get("/v1/audits/{audit_id}")
def get_audit(caller: Auditor, audit_id: AuditId) -> AuditReport:
    """Scope: audit."""
    with caller.vault.catalog.reading() as connection:
        text = audits.load(connection, audit_id)
    if text is None:
        raise NotFound(f"There is no audit {audit_id}. The latest {audits.REPORTS_KEPT} are kept.")
    return wire.parse(AuditReport, text)


@router.get("/v1/audits/{audit_id}/report", response_class=HTMLResponse)
def get_report(caller: Auditor, audit_id: AuditId) -> HTMLResponse:
    """The same as one self-contained page. Scope: audit."""
    from corevault_engine.audit.page import render

    return HTMLResponse(render(get_audit(caller, audit_id)))


def _redacted(report: AuditReport, redact: Redactor) -> AuditReport:
    return replace(
        report, stores=redact.stores(report.stores), reasons=list(map(redact.text, report.reasons))
    )
