"""Hedging, deadlines and resting. Stores wait on events, so no outcome depends on the machine's speed."""

import threading
import time

import pytest

from corevault_engine.stores import quorum
from corevault_engine.stores.protocol import StoreError
from corevault_engine.stores.quorum import StoreSet, ask_one

NEVER = 3600


class Fake:
    def __init__(self):
        self.calls, self.failure, self.running = 0, None, threading.Event()
        self.running.set()
        self.probed = threading.Semaphore(0)

    def call(self):
        self.calls += 1
        self.running.wait()
        if self.failure:
            raise self.failure
        return "answer"

    def read(self, *_):
        self.running.wait()
        self.probed.release()
        raise StoreError("no such object")


@pytest.fixture
def stores():
    stores = StoreSet([Fake() for _ in range(5)])
    yield stores
    for store in stores.stores:
        store.running.set()


def hedge_after(monkeypatch, seconds):
    monkeypatch.setattr(quorum, "MIN_HEDGE_SECONDS", seconds)
    monkeypatch.setattr(quorum, "MAX_HEDGE_SECONDS", seconds)


def best_three(stores, seconds=NEVER):
    return stores.ask_best(lambda at: stores[at].call(), lambda got: max(3 - len(got), 0), seconds=seconds)


def calls(stores):
    return [store.calls for store in stores.stores]


def test_a_healthy_read_asks_no_more_than_it_needs(stores, monkeypatch):
    hedge_after(monkeypatch, NEVER)
    assert best_three(stores).values.keys() == {0, 1, 2}
    assert calls(stores) == [1, 1, 1, 0, 0]


def test_a_failing_store_rests_and_is_then_tried_again(stores, monkeypatch):
    hedge_after(monkeypatch, NEVER)
    monkeypatch.setattr(quorum, "REST_SECONDS", NEVER)
    stores[0].failure = StoreError("down")
    for _ in range(3):
        assert len(best_three(stores).values) == 3
    assert stores[0].calls == 1
    stores[0].failure = None
    for health in stores.health:
        health.rests_until -= NEVER
        health.read_seconds = 0
    assert 0 in best_three(stores).values


def test_a_resting_store_is_asked_when_it_is_needed(stores):
    for position in range(4):
        stores.rest(position)
    assert len(best_three(stores).values) == 3


def test_reads_are_hedged_around_frozen_stores_which_then_rest(stores, monkeypatch):
    monkeypatch.setattr(quorum, "PROBE_EVERY_SECONDS", NEVER)
    stores[0].running.clear(), stores[1].running.clear()
    assert best_three(stores).values.keys() == {2, 3, 4}
    hedge_after(monkeypatch, NEVER)
    best_three(stores)
    assert calls(stores) == [1, 1, 2, 2, 2]


def test_a_store_that_was_slow_is_passed_over_but_not_for_ever(stores, monkeypatch):
    hedge_after(monkeypatch, NEVER)
    stores.health[0].read_seconds = 5
    assert 0 not in best_three(stores).values
    assert any(0 in best_three(stores).values for _ in range(1000))


def test_every_call_has_a_deadline(stores):
    for store in stores.stores[:3]:
        store.running.clear()
    for answers in (best_three(stores, 0.3), stores.ask_all(lambda at: stores[at].call(), seconds=0.3)):
        assert all("no answer" in str(answers.failures[position]) for position in range(3))
    with pytest.raises(StoreError, match="no answer"):
        ask_one(stores[0], stores[0].call, 0.01)


def test_a_frozen_store_is_found_long_before_a_large_calls_deadline(stores, monkeypatch):
    monkeypatch.setattr(quorum, "PROBE_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(quorum, "PROBE_SECONDS", 1)
    stores[0].running.clear()

    def outlast_the_frozen_one(position):
        while position == 1 and not stores.health[0].resting:
            stores[1].probed.acquire()
        if position == 1:
            stores[0].running.set()  # its late answer must not count
            stores[1].probed.acquire()
        return stores[position].call()

    answers = stores.ask_all(outlast_the_frozen_one, seconds=NEVER)
    assert (answers.values.keys(), answers.failures.keys()) == ({1, 2, 3, 4}, {0})


def test_a_write_does_not_wait_for_a_resting_store_unless_it_wakes(stores, monkeypatch):
    monkeypatch.setattr(quorum, "GRACE_SECONDS", 1)

    def write(position):
        if position == 0 and stores[0].running.is_set():
            threading.Event().wait(0.2)
            stores.wake(0)
            threading.Event().wait(1.2)
        return stores[position].call()

    for frozen, done in ((False, 5), (True, 4)):
        stores.rest(0)
        if frozen:
            stores[0].running.clear()
        assert len(stores.ask_all(write, seconds=NEVER, enough=lambda got: len(got) >= 4).values) == done


def test_a_frozen_store_gathers_only_so_many_threads(stores, monkeypatch):
    hedge_after(monkeypatch, 0)
    monkeypatch.setattr(quorum, "MAX_STUCK_CALLS", 3)
    stores[0].running.clear()
    for _ in range(10):
        stores.ask_all(lambda at: stores[at].call(), positions=[0], seconds=0.01)
    stuck = list(stores.health[0].stuck)
    stores[0].running.set()
    while any(call.running for call in stuck):
        time.sleep(0.01)
    assert stores[0].calls == 3
    assert ask_one(stores[0], stores[0].call) == stores.ask_all(lambda at: stores[at].call()).values[0]


def test_a_bug_is_not_blamed_on_a_store(stores):
    with pytest.raises(ZeroDivisionError):
        stores.ask_all(lambda position: 1 / position)
