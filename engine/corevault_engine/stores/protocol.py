"""What corevault asks of a store."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol


class StoreError(Exception):
    """One store failed. The message is a few words, shown beside the store's location."""


class NoSuchObject(StoreError):
    """The store answered, and does not have it."""


class StoreFull(StoreError):
    """The store has no room."""


class Listed(NamedTuple):
    name: str
    size: int
    modified: float  # seconds since 1970


class Store(Protocol):
    """Methods raise StoreError. Nothing that they return is trusted."""

    location: str

    @property
    def site(self) -> str:
        """The host or disk that it lives on. Stores on one site fail together."""

    def prepare(self) -> None:
        """Make the folder or bucket, if it is not there."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Up to `length` bytes: fewer where the object ends."""

    def write(self, name: str, data: bytes) -> None:
        """Durably, and whole or not at all."""

    def delete(self, name: str) -> None:
        """Succeeds if there is no such object."""

    def list(self) -> Iterator[Listed]:
        """Every object, corevault's or not."""

    def keeps_versions(self) -> bool:
        """Whether deleted objects may live on as old versions."""
