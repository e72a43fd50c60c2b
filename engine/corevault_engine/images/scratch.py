"""Room for lists that may not fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from corevault_engine.errors import DiskFull


def scratch_database(schema: str) -> sqlite3.Connection:
    """In memory while small, then in a temporary file that only its owner can open and that has no name."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192; {schema}")
    return database


@contextmanager
def scratch_space() -> Iterator[None]:
    """Wrap the use of a scratch database."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise DiskFull(
            f"The temporary folder cannot hold the list of files ({error}). Free some room, or set TMPDIR."
        ) from error
