"""The routes that every service has: status, the list of datasets, tokens and upkeep."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from corevault_engine.access import SCOPES, NewToken, Scope, TokenInfo
from corevault_engine.catalog import tokens
from corevault_engine.results import CompactReport, DatasetInfo, HealthReport, Status
from corevault_engine.vault import compaction, health, reading
from corevault_engine.vault.status import status
from corevault_services.callers import Caller, on_vault
from corevault_services.problems import documented
from corevault_services.strict import Strict

router = APIRouter(tags=["vault"])
Admin = Annotated[Caller, on_vault("admin")]

_SEES_DATASETS: tuple[Scope, ...] = ("read", "infer", "delete")


class TokenRequest(Strict):
    model_config = ConfigDict(strict=True)

    scopes: list[Scope] = Field(min_length=1)
    datasets: list[str] = Field([], description="Empty: all of them.")
    expires_in: float | None = Field(None, gt=0, le=tokens.MAX_LIFE_SECONDS, description="In seconds.")
    name: str = Field("", max_length=tokens.MAX_NAME_LENGTH)


class CompactQuery(Strict):
    now: bool = False


class Identity(BaseModel):
    info: TokenInfo
    models: list[str] = Field(description="Those that this token can classify with here.")


@router.get("/v1/token")
def own_token(caller: Annotated[Caller, on_vault(*SCOPES, limited=True)]) -> Identity:
    """What the token allows. Scope: any."""
    models = caller.service.models if caller.token.has("infer", "read") else ()
    return Identity(info=caller.token, models=[PurePath(model).name for model in models])


@router.get("/v1/datasets")
def list_datasets(caller: Annotated[Caller, on_vault(*_SEES_DATASETS, limited=True)]) -> list[DatasetInfo]:
    """The datasets that the token is for. Scope: read, infer or delete."""
    return [dataset for dataset in reading.datasets(caller.vault) if caller.token.covers(dataset.name)]


@router.get("/v1/status")
def get_status(caller: Annotated[Caller, on_vault("read", "audit", limited=True)]) -> Status:
    """The stores' health, by number, and the totals of the token's datasets. Scope: read or audit."""
    found = status(caller.vault, caller.token.datasets or None)
    datasets = found.datasets if caller.token.has(*_SEES_DATASETS) else []
    return caller.service.redact.status(replace(found, datasets=datasets))


@router.post("/v1/tokens", status_code=201)
def create_token(caller: Admin, asked: TokenRequest) -> NewToken:
    """Scope: admin."""
    with caller.vault.catalog.writing() as connection:
        caller.confirm(connection)
        return tokens.create(connection, asked.scopes, asked.datasets, asked.expires_in, asked.name)


@router.get("/v1/tokens")
def list_tokens(caller: Admin) -> list[TokenInfo]:
    """Scope: admin."""
    with caller.vault.catalog.reading() as connection:
        return tokens.every(connection)


@router.delete("/v1/tokens/{token_id}")
def revoke_token(caller: Admin, token_id: str) -> TokenInfo:
    """It stops working at once, on every replica. Scope: admin."""
    with caller.vault.catalog.writing() as connection:
        return tokens.revoke(connection, token_id)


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
