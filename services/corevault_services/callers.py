"""Who is calling, and whether they may."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Path
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection

from corevault_engine.access import Scope, TokenInfo
from corevault_engine.catalog import tokens
from corevault_engine.errors import Unauthorized
from corevault_engine.settings import clean_dataset
from corevault_engine.vault.opened import OpenVault
from corevault_services.state import Service, ThisService

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
_DatasetName = Annotated[str, Path(examples=["pets"])]


@dataclass(frozen=True)
class Caller:
    service: Service
    token: TokenInfo
    secret: str = field(repr=False)
    dataset: str = ""  # the one in the path, cleaned

    @property
    def vault(self) -> OpenVault:
        return self.service.vault

    def confirm(self, connection: Connection) -> None:
        """Raises if the token has been revoked, or has expired, since the request began."""
        tokens.authenticate(connection, self.secret)

    def hand_over(self, action: str, names: Iterable[str]) -> None:
        """Call before each piece of a long response is sent."""
        with self.vault.catalog.reading() as connection:
            self.confirm(connection)
        self.log(action, names)

    def log(self, action: str, names: Iterable[str]) -> None:
        self.service.access_log.record(self.token.id, action, self.dataset, names)


def _identify(
    service: Service, credentials: HTTPAuthorizationCredentials | None, any_of: tuple[Scope, ...]
) -> Caller:
    if not credentials:
        raise Unauthorized(
            "This needs a token, in COREVAULT_TOKEN or as `Authorization: Bearer`. "
            "`corevault token create` makes one."
        )
    with service.vault.catalog.reading() as connection:
        token = tokens.authenticate(connection, credentials.credentials)
    token.require(*any_of)
    return Caller(service, token, credentials.credentials)


def on_dataset(*any_of: Scope) -> Any:
    """A dependency: a Caller with one of these scopes on the dataset in the path."""

    def caller(service: ThisService, credentials: _Credentials, dataset: _DatasetName) -> Caller:
        found, dataset = _identify(service, credentials, any_of), clean_dataset(dataset)
        found.token.require_dataset(dataset)
        return Caller(service, found.token, found.secret, dataset)

    return Depends(caller)


def on_vault(*any_of: Scope, limited: bool = False) -> Any:
    """A dependency: a Caller with one of these scopes, on every dataset unless `limited` is allowed."""

    def caller(service: ThisService, credentials: _Credentials) -> Caller:
        found = _identify(service, credentials, any_of)
        if not limited:
            found.token.require_whole_vault()
        return found

    return Depends(caller)


Admin = Annotated[Caller, on_vault("admin")]
