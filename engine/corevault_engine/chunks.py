"""A run of byte strings, read as one file."""

import io
from collections.abc import Iterable, Iterator
from typing import IO, Any


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def as_file(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(iter(chunks)), 1 << 16)
