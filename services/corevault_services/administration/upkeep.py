"""Verify, repair and compact."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query

from corevault_engine.results import CompactReport, HealthReport
from corevault_engine.vault import compaction, health
from corevault_services.callers import Admin
from corevault_services.problems import documented
from corevault_services.strict import Strict

router = APIRouter(tags=["vault"])


class CompactQuery(Strict):
    now: bool = False


@router.post("/v1/verify")
def verify(caller: Admin, quick: bool = False) -> HealthReport:
    """Answers when every shard has been checked. Scope: admin."""
    return caller.service.redact.health(health.verify(caller.vault, quick=quick))


@router.post("/v1/repair")
def repair(caller: Admin, quick: bool = False) -> HealthReport:
    """Scope: admin."""
    return caller.service.redact.health(health.repair(caller.vault, quick=quick))


@router.post("/v1/compact", responses=documented(409))
def compact(caller: Admin, query: Annotated[CompactQuery, Query()]) -> CompactReport:
    """Scope: admin."""
    report = compaction.compact(caller.vault, now=query.now)
    return replace(report, left_behind=list(map(caller.service.redact.text, report.left_behind)))
