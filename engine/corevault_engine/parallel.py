"""Work on every core, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from corevault_engine import heap

T = TypeVar("T")
R = TypeVar("R")

BYTES_IN_FLIGHT = 256 << 20
BYTES_WAITING = 16 << 20  # items wait for a thread only while they are small


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batches(items: Iterable[T], size: Callable[[T], int], max_size: int, max_count: int) -> Iterator[list[T]]:
    """Consecutive items, each batch closed as soon as it reaches `max_size` or `max_count`."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= max_size or len(batch) >= max_count:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def ordered_map(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    threads: int | None = None,
    size: Callable[[T], int] = lambda _: 0,
) -> Iterator[R]:
    """`map` on threads, a little ahead of the consumer. `size` is the bytes an item needs in flight."""
    threads = threads or core_count()
    running: deque[tuple[Future[R], int]] = deque()
    pool = ThreadPoolExecutor(threads, "corevault")

    def is_full() -> bool:
        sizes = [held for _, held in running]
        too_large = sum(sizes) > BYTES_IN_FLIGHT or sum(sizes[max(threads - 1, 1) :]) > BYTES_WAITING
        return too_large or len(sizes) >= 2 * threads

    def take() -> R:
        future, held = running.popleft()
        result = future.result()
        if held > BYTES_WAITING:
            heap.trim()
        return result

    try:
        for item in items:
            running.append((pool.submit(function, item), size(item)))
            del item  # which may be large, and the next one long in coming
            while running and (running[0][0].done() or is_full()):
                yield take()
        while running:
            yield take()
    finally:
        pool.shutdown(cancel_futures=True)
