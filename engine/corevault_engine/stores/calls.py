"""Calls that run beside the caller, and may never end.

ThreadPoolExecutor will not do: it queues behind frozen calls, and waits for them when the process exits.
"""

import os
import queue
import threading
import time
from collections.abc import Callable

MAX_IDLE_THREADS = 32

_idle: list["queue.SimpleQueue[Call]"] = []  # the inboxes of threads that wait for work
os.register_at_fork(after_in_child=_idle.clear)


class Call:
    """Starts at once, on a daemon thread. Threads are reused, as starting one costs as much as a read."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function, self.began, self.running = function, time.monotonic(), True
        try:
            inbox = _idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(target=_work, args=(inbox,), daemon=True).start()
        inbox.put(self)

    def run(self) -> None:
        try:
            self.function()
        finally:
            self.running = False
            del self.function  # and the shards that it holds


def _work(inbox: "queue.SimpleQueue[Call]") -> None:
    while True:
        inbox.get().run()
        if len(_idle) >= MAX_IDLE_THREADS:
            return
        _idle.append(inbox)
