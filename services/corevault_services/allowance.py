"""A limit on what is in use at one time. Past it, callers are turned away, some after a wait."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from corevault_engine.errors import Unavailable

SMALL_BYTES = 4 << 20  # this much per request is bounded by the number of requests
WAIT_SECONDS = 30.0  # for room to do more than that


class Overloaded(Unavailable):
    http_status = 429


class Allowance:
    def __init__(self, total: int) -> None:
        self._left, self._changed = total, threading.Condition()

    @contextmanager
    def using(self, amount: int, wait: float = 0) -> Iterator[None]:
        with self._changed:
            if not self._changed.wait_for(lambda: amount <= self._left, wait):
                raise Overloaded("The service is too busy. Try again in a moment.")
            self._left -= amount
        try:
            yield
        finally:
            with self._changed:
                self._left += amount
                self._changed.notify_all()
