"""Every error that users meet. Each says what happened and what to do next.

The class attributes are the one table from an error to its exit code and HTTP status. A class's
name is its stable id, by which the remote SDK raises the same error as the embedded one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Error(Exception):
    """The base of every corevault error."""

    exit_code = 1
    http_status = 503

    def without_frames(self) -> Self:
        """A copy to keep. The traceback would hold a refused file's bytes, often in a cycle."""
        return type(self)(str(self))


class InvalidArgument(Error, ValueError):
    """An option or argument makes no sense."""

    exit_code = 2
    http_status = 422


class BadInput(Error, ValueError):
    """A file, array, name or label cannot be taken."""

    http_status = 422


class TooLarge(BadInput):
    """An input is past one of the stated limits."""

    http_status = 413


class NotFound(Error, LookupError):
    """There is no such vault, dataset, image or file."""

    http_status = 404


class Conflict(Error):
    """The operation would replace or remove something without being asked to."""

    http_status = 409


class SnapshotExpired(Error):
    """`compact` erased what a running reader still needed."""

    http_status = 410


class Unauthorized(Error):
    """The token is missing, unknown, expired or revoked."""

    http_status = 401


class Forbidden(Error):
    """The token's scopes or datasets do not allow the operation."""

    http_status = 403


class MissingKey(Error):
    """The vault's key cannot be found."""


class WrongKey(Error):
    """The key is not this vault's."""


class Unavailable(Error):
    """Too few stores, or no catalog or service, answered."""


class DiskFull(Unavailable):
    """A store, the catalog or a destination has no room left."""

    http_status = 507


class Corrupt(Error, ValueError):
    """Bytes are not what corevault wrote."""


class NewerFormat(Error):
    """The data was written by a later release."""


class MissingExtra(Error, ImportError):
    """An optional dependency is not installed."""

    http_status = 422


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs the '{extra}' extra, and {error.name} is not installed. "
            f"In a clone of corevault, run: pip install '.[{extra}]'"
        ) from error
