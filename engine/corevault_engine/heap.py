"""Handing freed memory back to the system.

Once it has seen a large buffer freed, glibc keeps the like in a heap for each thread. Over a long run every
such heap grows to its own peak.
"""

import ctypes
import os

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None) if os.name == "posix" else None


def trim() -> None:
    if _libc and hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def share_one_heap() -> None:
    """So that what one thread has freed is of use to the next. Only for a process of corevault's own."""
    if _libc and hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)
