"""A limit on what is in use at one time. Past it, callers are turned away instead of queued."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corevault_engine.errors import Unavailable


class Overloaded(Unavailable):
    http_status = 429


class Allowance:
    def __init__(self, total: int) -> None:
        self._left, self._lock = total, threading.Lock()

    @contextmanager
    def using(self, amount: int) -> Iterator[None]:
        with self._lock:
            if amount > self._left:
                raise Overloaded("The service is too busy. Try again in a moment.")
            self._left -= amount
        try:
            yield
        finally:
            with self._lock:
                self._left += amount
