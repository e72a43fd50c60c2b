"""Single changes from many threads: those that arrive together share a pack and a commit."""

import threading
from collections import deque
from concurrent.futures import Future

from corevault_engine.errors import Error
from corevault_engine.results import WriteResult
from corevault_engine.vault import packing, writing
from corevault_engine.vault.changes import Change, Put
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.preparation import prepare

_Waiting = tuple[Change, Future[WriteResult]]


class GroupWriter:
    """One caller at a time writes for all who wait, so a lone write is not delayed."""

    def __init__(self, vault: OpenVault) -> None:
        self._vault = vault
        self._queue: deque[_Waiting] = deque()
        self._turn = threading.Condition()
        self._writing = False

    def write(self, change: Change) -> WriteResult:
        self._vault.current_key()
        if isinstance(change, Put):
            prepare(self._vault, [change])
        result: Future[WriteResult] = Future()
        with self._turn:
            self._queue.append((change, result))
        while group := self._next_group(result):
            self._write_group(group)
        return result.result()

    def _next_group(self, own: Future[WriteResult]) -> list[_Waiting]:
        """Empty once the caller's own change is done."""
        with self._turn:
            self._turn.wait_for(lambda: own.done() or not self._writing)
            group: list[_Waiting] = []
            size = 0
            while (
                self._queue
                and not own.done()
                and size < packing.TARGET_BYTES
                and len(group) < packing.MAX_ENTRIES
            ):
                group.append(self._queue.popleft())
                size += writing.held_bytes(group[-1][0])
            self._writing |= bool(group)
            return group

    def _write_group(self, group: list[_Waiting]) -> None:
        try:
            results = writing.write(self._vault, [change for change, _ in group])
            for (_, future), result in zip(group, results, strict=True):
                if isinstance(result, Error):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        except BaseException as error:
            for _, future in group:
                if not future.done():
                    future.set_exception(error)
            if not isinstance(error, Exception):
                raise
        finally:
            with self._turn:
                self._writing = False
                self._turn.notify_all()
