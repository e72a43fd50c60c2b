"""What a token allows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from corevault_engine.errors import Forbidden, InvalidArgument

Scope = Literal["write", "read", "infer", "audit", "delete", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


@dataclass(frozen=True)
class TokenInfo:
    id: str  # public: it names the token in lists and in the access log
    name: str
    scopes: list[Scope]
    datasets: list[str]  # empty: all of them
    created: float  # seconds since 1970
    expires: float | None
    revoked: bool

    def has(self, *any_of: Scope) -> bool:
        return any(scope in self.scopes for scope in (*any_of, "admin"))

    def covers(self, dataset: str) -> bool:
        return not self.datasets or dataset in self.datasets

    def require(self, *any_of: Scope) -> None:
        if not self.has(*any_of):
            raise Forbidden(f"This needs a token with the scope {' or '.join(any_of)}.")

    def require_dataset(self, dataset: str) -> None:
        if not self.covers(dataset):
            raise Forbidden(f"This token is not for the dataset {dataset!r}.")

    def require_whole_vault(self) -> None:
        if self.datasets:
            raise Forbidden("This needs a token that is not limited to some datasets.")


@dataclass(frozen=True)
class NewToken:
    token: str  # shown once: only its hash is kept
    info: TokenInfo


def clean_scopes(scopes: Iterable[str]) -> list[Scope]:
    asked = set(scopes)
    if not asked or not asked <= set(SCOPES):
        raise InvalidArgument(f"A token needs one or more of the scopes {', '.join(SCOPES)}.")
    return [scope for scope in SCOPES if scope in asked]
