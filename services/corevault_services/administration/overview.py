"""What a token can see of the vault as a whole."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from corevault_engine.access import SCOPES, Scope, TokenInfo
from corevault_engine.results import DatasetInfo, Status
from corevault_engine.vault import reading
from corevault_engine.vault.status import status
from corevault_services.callers import Caller, on_vault

router = APIRouter(tags=["vault"])

_SEES_DATASETS: tuple[Scope, ...] = ("read", "infer", "delete")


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
