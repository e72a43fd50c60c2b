"""Processes that are killed on purpose."""

import os
import signal
import threading
import traceback
from pathlib import Path

from sqlalchemy.engine.default import DefaultDialect

from corevault_engine.stores.folder import FolderStore


def forked(action):
    """The id of a new process that runs `action`, and exits with 0 unless it raises."""
    if child := os.fork():
        return child
    try:
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def was_killed(child):
    """Waits for it. It must not fail by itself."""
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def die_at(point):
    """Kill this process at one of the points before and after each durable step, counted from 0."""
    turn, passed = threading.RLock(), 0

    def reach():
        nonlocal passed
        if passed == point:
            os.kill(os.getpid(), signal.SIGKILL)
        passed += 1

    def watch(owner, name):
        original = getattr(owner, name)

        def step(*arguments):
            with turn:
                reach()
                original(*arguments)
                reach()

        setattr(owner, name, step)

    watch(Path, "replace")  # how shards, markers, keys and the config land, from their partial files
    watch(FolderStore, "delete")
    watch(DefaultDialect, "do_commit")
