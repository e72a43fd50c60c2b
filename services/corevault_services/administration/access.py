"""Making, listing and revoking tokens."""

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from corevault_engine.access import NewToken, Scope, TokenInfo
from corevault_engine.catalog import tokens
from corevault_services.callers import Admin
from corevault_services.strict import Strict

router = APIRouter(tags=["vault"])


class TokenRequest(Strict):
    model_config = ConfigDict(strict=True)

    scopes: list[Scope] = Field(min_length=1)
    datasets: list[str] = Field([], description="Empty: all of them.")
    expires_in: float | None = Field(None, gt=0, le=tokens.MAX_LIFE_SECONDS, description="In seconds.")
    name: str = Field("", max_length=tokens.MAX_NAME_LENGTH)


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
