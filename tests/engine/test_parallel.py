"""How far `ordered_map` runs ahead, and what it holds on to."""

import threading
import time
import weakref
from unittest import mock

import numpy as np
import pytest

from corevault_engine import heap
from corevault_engine.parallel import BYTES_IN_FLIGHT, BYTES_WAITING, ordered_map


@pytest.mark.parametrize(("size", "ahead"), [(1, 8), (BYTES_WAITING + 1, 4), (BYTES_IN_FLIGHT // 2 + 1, 2)])
def test_fewer_large_items_are_in_flight(size, ahead):
    items, taken = iter(range(20)), threading.Event()

    def counted():
        for item in items:
            if item == ahead - 1:
                threading.Timer(0.2, taken.set).start()
            yield item

    results = ordered_map(lambda item: taken.wait() and item, counted(), threads=4, size=lambda _: size)
    assert (next(results), next(items)) == (0, ahead)


def test_a_finished_item_is_freed_while_the_next_is_awaited():
    def items():
        made = [np.zeros(1)]
        first = weakref.ref(made[0])
        yield made.pop()
        deadline = time.monotonic() + 10
        while first() is not None:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    assert list(ordered_map(len, items())) == [1]


def test_the_heap_is_trimmed_after_large_items_alone():
    with mock.patch.object(heap, "trim", wraps=heap.trim) as trim:
        list(ordered_map(abs, [1, 2 * BYTES_WAITING, 3], size=abs))
    assert trim.call_count == 1


def test_a_c_library_without_these_calls_will_do(monkeypatch):
    monkeypatch.setattr(heap, "_libc", object())
    heap.share_one_heap()
    assert list(ordered_map(abs, [2 * BYTES_WAITING], size=abs)) == [2 * BYTES_WAITING]
