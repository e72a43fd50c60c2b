"""Fewer runs of Python's cycle collector.

A pack's thousands of entries live just long enough to set off full collections, each of which walks all
the objects of Numba and SQLAlchemy. They hold no cycles, and are freed without it. Users' code may make
cycles of any size, so it should not run meanwhile.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS_PER_COLLECTION = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    young, *older = gc.get_threshold()
    if not 0 < young < NEW_OBJECTS_PER_COLLECTION:  # the program or another thread has seen to it
        yield
        return
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
