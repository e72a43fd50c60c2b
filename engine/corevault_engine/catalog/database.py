"""Connections and transactions."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Dialect,
    Engine,
    Row,
    Select,
    create_engine,
    event,
    exc,
    inspect,
    make_url,
    select,
)

from corevault_engine.catalog import schema
from corevault_engine.errors import (
    Conflict,
    Corrupt,
    DiskFull,
    InvalidArgument,
    NewerFormat,
    NotFound,
    Unavailable,
    needs_extra,
)

LOCK_SECONDS = 120
REBUILD = "Move it away if it is there, and `corevault recover` makes a new one from the stores."
CACHE_KIB = 20 << 10  # holds the pages that one pack's commit changes
CHECKPOINT_PAGES = 8000  # at SQLite's 1,000, nearly every full pack would wait for a checkpoint

_TOO_BUSY = "The catalog is too busy to answer. Try again."
_TAKE_LOCK = schema.vault.update().values(last_commit=schema.vault.c.last_commit)
_STATE = select(schema.vault)
_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _close_idle_connections() -> None:
    for engine in list(_engines):
        engine.dispose()


# A connection that crosses a fork corrupts SQLite's locks and PostgreSQL's protocol.
os.register_at_fork(before=_close_idle_connections)


class Catalog:
    def __init__(self, location: Path | str) -> None:
        """A SQLite file, or the URL of a PostgreSQL database."""
        self._file = location if isinstance(location, Path) else None
        self._engine = _sqlite(location) if isinstance(location, Path) else _postgresql(location)
        self._writer = threading.Lock()  # spares this process's threads the database's slower polling
        _engines.add(self._engine)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.ProgrammingError):
            raise
        except exc.TimeoutError:
            raise Unavailable(_TOO_BUSY) from None
        except exc.DBAPIError as error:
            raise _explain(error.orig) from None

    def rows(self, query: Select[Any], **values: str) -> Sequence[Sequence[Any]]:
        """Straight from the driver, for a query that is made often and whose types need no conversion.

        SQLAlchemy's own work would be a tenth of a `get`.
        """
        dialect = self._engine.dialect
        text, defaults = _compiled(query, dialect)
        bound = defaults | values
        try:
            with closing(self._engine.raw_connection()) as connection:
                try:
                    with closing(connection.cursor()) as cursor:
                        cursor.execute(text, tuple(bound.values()) if dialect.positional else bound)
                        return cursor.fetchall()
                except dialect.loaded_dbapi.Error:
                    connection.invalidate()  # or the pool would log its own failure to reset it
                    raise
        except exc.TimeoutError:
            raise Unavailable(_TOO_BUSY) from None
        except dialect.loaded_dbapi.Error as error:
            raise _explain(error) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction, with no other writer anywhere."""
        with self._writer, self.reading() as connection, connection.begin():
            connection.execute(_TAKE_LOCK)
            yield connection

    def create(self, vault_id: str, key_id: str) -> None:
        """Start an incomplete catalog. Replaces nothing but another incomplete one."""
        with self.reading() as connection, connection.begin():
            if self._file:  # sqlite3 would commit each table by itself, and a crash would leave half
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if (found := _state_if_any(connection)) and found.complete:
                raise Conflict(
                    "That catalog already belongs to a vault. Nothing was changed; "
                    "name a new one, or move that one away."
                )
            if inspect(connection).has_table(schema.vault.name):
                connection.execute(select(schema.vault.c.vault_id))  # fails on another program's table
                schema.tables.drop_all(connection)
            schema.tables.create_all(connection, checkfirst=False)
            values = {"vault_id": vault_id, "key_id": key_id, "complete": False}
            connection.execute(schema.vault.insert().values(schema_version=schema.SCHEMA_VERSION, **values))

    def check(self, vault_id: str) -> None:
        if self._file and not self._file.exists():
            raise NotFound(f"The catalog {self._file} is missing. {REBUILD}")
        with self.reading() as connection:
            found = _state_if_any(connection)
        if not found or not found.complete:
            raise NotFound(f"The catalog is empty or unfinished. {REBUILD}")
        if found.vault_id != vault_id:
            raise Conflict(f"The catalog belongs to another vault. {REBUILD}")

    def scrub(self) -> bool:
        """Rewrite the catalog's files, so that nothing deleted stays. False if a reader is in the way."""
        with self._writer, self.reading() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            if not self._file:
                connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {schema.images}, {schema.datasets}")
                return True
            connection.exec_driver_sql("VACUUM")
            blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            return not blocked


@lru_cache(maxsize=64)
def _compiled(query: Select[Any], dialect: Dialect) -> tuple[str, dict[str, Any]]:
    """The text, and the parameters in their order. Each may occur only once."""
    compiled = query.compile(dialect=dialect)
    return str(compiled), {name: compiled.params[name] for name in compiled.positiontup or compiled.params}


def state(connection: Connection) -> Row[Any]:
    return connection.execute(_STATE).one()


def set_state(connection: Connection, **values: object) -> None:
    connection.execute(schema.vault.update().values(values))


def _state_if_any(connection: Connection) -> Row[Any] | None:
    if not inspect(connection).has_table(schema.vault.name):
        return None
    version = connection.scalar(select(schema.vault.c.schema_version)) or 0
    if version > schema.SCHEMA_VERSION:
        raise NewerFormat(
            f"The catalog has schema version {version}, and this release reads up to "
            f"{schema.SCHEMA_VERSION}. Upgrade corevault."
        )
    return connection.execute(_STATE).first()


def _sqlite(file: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": LOCK_SECONDS},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for setting in (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            f"cache_size = -{CACHE_KIB}",
            f"wal_autocheckpoint = {CHECKPOINT_PAGES}",
        ):
            connection.execute(f"PRAGMA {setting}")

    return engine


def _postgresql(url: str) -> Engine:
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise InvalidArgument("A catalog's URL has the form postgresql://user@host[:port]/database.")
    # A frozen process must not hold the writers' lock for ever.
    options = f"-c lock_timeout={LOCK_SECONDS}s -c idle_in_transaction_session_timeout=60s"
    with needs_extra("postgres", "A PostgreSQL catalog"):
        return create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 5, "options": options},
            pool_size=10,
            pool_timeout=LOCK_SECONDS,
            pool_pre_ping=True,
            hide_parameters=True,
        )


def _explain(driver_error: BaseException | None) -> Exception:
    cause = str(driver_error).partition("\n")[0]
    code = getattr(driver_error, "sqlite_errorname", None) or getattr(driver_error, "sqlstate", None)
    if code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100"):
        return DiskFull(
            "The catalog's disk is full. Nothing was lost: make room, then run the command again."
        )
    if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        return Corrupt(f"The catalog is damaged ({cause}). {REBUILD}")
    return Unavailable(f"The catalog cannot be used: {cause}")
