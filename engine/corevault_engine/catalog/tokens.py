"""Tokens: random, stored hashed, and looked up for every request, so that a revocation holds at once."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from corevault_engine.access import NewToken, TokenInfo, clean_scopes
from corevault_engine.catalog.schema import tokens
from corevault_engine.errors import InvalidArgument, NotFound, Unauthorized
from corevault_engine.settings import clean_dataset

MAX_LIFE_SECONDS = 100 * 365 * 24 * 3600
MAX_NAME_LENGTH = 100

_BY_HASH = select(tokens).where(tokens.c.hash == bindparam("hash"))


def create(
    connection: Connection, scopes: Iterable[str], datasets: Iterable[str], seconds: float | None, name: str
) -> NewToken:
    if seconds is not None and not 0 < seconds <= MAX_LIFE_SECONDS:
        raise InvalidArgument("A token's life is more than 0 seconds, and at most 100 years.")
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidArgument(f"A token's name is up to {MAX_NAME_LENGTH} printable characters.")
    token, now = f"cv_{secrets.token_urlsafe(32)}", time.time()
    row = {
        "id": secrets.token_hex(6),
        "hash": _hash(token),
        "name": name,
        "scopes": json.dumps(clean_scopes(scopes)),
        "datasets": json.dumps(sorted(set(map(clean_dataset, datasets)))),
        "created": now,
        "expires": None if seconds is None else now + seconds,
    }
    return NewToken(token, _info(connection.execute(tokens.insert().values(row).returning(tokens)).one()))


def authenticate(connection: Connection, token: str) -> TokenInfo:
    row = connection.execute(_BY_HASH, {"hash": _hash(token)}).first()
    if not row or row.revoked or (row.expires is not None and row.expires <= time.time()):
        raise Unauthorized("The token is unknown, expired or revoked. `corevault token create` makes one.")
    return _info(row)


def every(connection: Connection) -> list[TokenInfo]:
    return list(map(_info, connection.execute(select(tokens).order_by(tokens.c.created))))


def revoke(connection: Connection, token_id: str) -> TokenInfo:
    update = tokens.update().where(tokens.c.id == token_id).values(revoked=True).returning(tokens)
    if not token_id.isalnum() or not (row := connection.execute(update).first()):
        raise NotFound("There is no token with that id. `corevault token list` shows the ids.")
    return _info(row)


def _hash(token: str) -> bytes:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).digest()


def _info(row: Row[Any]) -> TokenInfo:
    scopes, datasets = json.loads(row.scopes), json.loads(row.datasets)
    return TokenInfo(row.id, row.name, scopes, datasets, row.created, row.expires, row.revoked)
