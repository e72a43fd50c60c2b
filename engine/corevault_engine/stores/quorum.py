"""Calls to a vault's stores at once: with deadlines, hedging, and a rest for those that fail."""

import queue
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from corevault_engine.errors import DiskFull, Unavailable
from corevault_engine.stores.calls import Call
from corevault_engine.stores.protocol import Store, StoreError, StoreFull

T = TypeVar("T")

BASE_SECONDS = 6.0
SLOWEST_BYTES_PER_SECOND = 50_000
MIN_HEDGE_SECONDS = 0.15
MAX_HEDGE_SECONDS = 1.0
GRACE_SECONDS = 0.25  # what a resting store gets, once the others have done enough
REST_SECONDS = 10.0
MAX_STUCK_CALLS = 32
# A long call is no fault, but a store that meanwhile leaves a one-byte read unanswered is frozen.
PROBE_EVERY_SECONDS, PROBE_SECONDS = 2.0, 4.0


def deadline_for(size: int) -> float:
    """The seconds that a store gets to move `size` bytes."""
    return BASE_SECONDS + size / SLOWEST_BYTES_PER_SECOND


@dataclass
class Answers(Generic[T]):
    values: dict[int, T] = field(default_factory=dict)  # by position
    failures: dict[int, StoreError] = field(default_factory=dict)


@dataclass
class _Health:
    read_seconds: float = 0.0  # a moving average
    rests_until: float = 0.0
    stuck: list[Call] = field(default_factory=list)  # calls that nobody waits for any more

    @property
    def resting(self) -> bool:
        return time.monotonic() < self.rests_until


class _Round(Generic[T]):
    """The calls of one operation. A frozen store holds up nothing else."""

    def __init__(self, stores: "StoreSet", call: Callable[[int], T]) -> None:
        self.answers: Answers[T] = Answers()
        self.waiting: dict[int, Call] = {}
        self._stores, self._call = stores, call
        self._done: queue.SimpleQueue[tuple[int, T | Exception]] = queue.SimpleQueue()
        self._probes: dict[int, Call] = {}
        self._probe_at = time.monotonic() + PROBE_EVERY_SECONDS

    def ask(self, position: int) -> None:
        self.waiting[position] = Call(partial(self._run, position))

    def _run(self, position: int) -> None:
        try:
            if sum(call.running for call in self._stores.health[position].stuck) >= MAX_STUCK_CALLS:
                raise StoreError("earlier calls are still unanswered")
            self._done.put((position, self._call(position)))
        except Exception as error:
            self._done.put((position, error))

    def receive(self, until: float) -> tuple[int, float] | None:
        """The next store to answer or be found frozen, and the seconds it took. None at `until`."""
        while True:
            wait = min(until, self._probe_at) - time.monotonic()
            try:
                position, answer = self._done.get(timeout=max(wait, 0))
            except queue.Empty:
                if until <= self._probe_at:
                    return None
                if (frozen := self._find_frozen()) is not None:
                    return frozen, self._give_up(frozen)
                continue
            if position in self.waiting:
                break
        began = self.waiting.pop(position).began
        if isinstance(answer, StoreError):
            self.answers.failures[position] = answer
            self._stores.rest(position)
        elif isinstance(answer, Exception):
            raise answer
        else:
            self.answers.values[position] = answer
        return position, time.monotonic() - began

    def finish(self) -> Answers[T]:
        for position in list(self.waiting):
            self._give_up(position)
        return self.answers

    def _find_frozen(self) -> int | None:
        for position in self.waiting:
            probe = self._probes.get(position)
            if not probe or not probe.running:
                self._probes[position] = Call(partial(self._stores.probe, position))
            elif time.monotonic() - probe.began >= PROBE_SECONDS:
                return position
        self._probe_at = time.monotonic() + PROBE_EVERY_SECONDS
        return None

    def _give_up(self, position: int) -> float:
        call = self.waiting.pop(position)
        waited = time.monotonic() - call.began
        self.answers.failures[position] = StoreError(f"no answer in {round(waited, 1):g} s")
        if waited >= MIN_HEDGE_SECONDS:
            self._stores.rest(position)
            health = self._stores.health[position]
            health.stuck = [stuck for stuck in (*health.stuck, call) if stuck.running]
        return waited


class StoreSet:
    def __init__(self, stores: Sequence[Store], probe_name: str = "probe") -> None:
        self.stores = list(stores)
        self._probe_name = probe_name
        self.health = [_Health() for _ in stores]

    def __getitem__(self, position: int) -> Store:
        return self.stores[position]

    @property
    def positions(self) -> range:
        return range(len(self.stores))

    def replace(self, position: int, store: Store) -> None:
        self.stores[position], self.health[position] = store, _Health()

    def rest(self, position: int) -> None:
        """Leave this store alone for a while, unless it is needed."""
        self.health[position].rests_until = time.monotonic() + REST_SECONDS

    def wake(self, position: int) -> None:
        self.health[position].rests_until = 0.0

    def probe(self, position: int) -> None:
        with suppress(StoreError):  # a refusal is a sign of life too
            self[position].read(self._probe_name, 0, 1)

    def ask_all(
        self,
        call: Callable[[int], T],
        *,
        seconds: float = BASE_SECONDS,
        positions: Iterable[int] | None = None,
        enough: Callable[[Mapping[int, T]], bool] = lambda _: False,
        patient: bool = True,
    ) -> Answers[T]:
        """Wait for every store. Once the answers are `enough`, resting stores get only a moment more,
        and so do all the others unless `patient`."""
        calls, began = _Round(self, call), time.monotonic()

        def settled() -> bool:
            awaited = patient and not all(self.health[at].resting for at in calls.waiting)
            return not awaited and enough(calls.answers.values)

        for position in self.positions if positions is None else positions:
            calls.ask(position)
        while calls.waiting:
            hurried = settled()
            answered = calls.receive(time.monotonic() + GRACE_SECONDS if hurried else began + seconds)
            if not answered and (not hurried or settled()):  # a store that woke meanwhile gets its full time
                break
        return calls.finish()

    def ask_best(
        self, call: Callable[[int], T], shortfall: Callable[[Mapping[int, T]], int], *, seconds: float
    ) -> Answers[T]:
        """Ask as many stores as `shortfall` wants, best first; and the others too if those are slow."""
        calls, began = _Round(self, call), time.monotonic()
        spare = sorted(self.positions, key=self._rank)
        for _ in range(shortfall({})):
            calls.ask(spare.pop(0))
        usual = max(self.health[position].read_seconds for position in calls.waiting)
        hedge_at = time.monotonic() + min(max(MIN_HEDGE_SECONDS, 4 * usual), MAX_HEDGE_SECONDS)
        while wanted := shortfall(calls.answers.values):
            while spare and (len(calls.waiting) < wanted or time.monotonic() >= hedge_at):
                calls.ask(spare.pop(0))
            if not calls.waiting:
                break
            if answered := calls.receive(hedge_at if spare else began + seconds):
                health = self.health[answered[0]]
                health.read_seconds += 0.3 * (answered[1] - health.read_seconds)
            elif not spare:
                break
        for position in spare:  # forget slowness, so that a store is tried again some time
            self.health[position].read_seconds *= 0.98
        return calls.finish()

    def _rank(self, position: int) -> tuple[bool, int, int]:
        # Among stores of like speed the first are best: their pieces need no erasure decoding.
        health = self.health[position]
        return health.resting, int(health.read_seconds / 0.05).bit_length(), position

    def shortage(self, headline: str, failures: Mapping[int, StoreError], advice: str) -> Unavailable:
        width = max((len(self[position].location) for position in failures), default=0)
        lines = [f"  {self[at].location:{width}}  {failures[at]}" for at in sorted(failures)]
        full = any(isinstance(failure, StoreFull) for failure in failures.values())
        return (DiskFull if full else Unavailable)("\n".join([headline, *lines, advice]))


def ask_one(store: Store, call: Callable[[], T], seconds: float = BASE_SECONDS) -> T:
    """A call with a deadline, to a store that is not in a set. Raises StoreError."""
    answers = StoreSet([store]).ask_all(lambda _: call(), seconds=seconds)
    if answers.failures:
        raise answers.failures[0]
    return answers.values[0]
