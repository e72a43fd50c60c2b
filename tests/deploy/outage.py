"""Clients write and read through the proxy while servers are killed. Then every image is read back."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import corevault
from tests.samples import encoded, photo, psnr

REPLICAS = {"ingest": 2, "reconstruction": 2}
VICTIMS = ("ingest", "store-2", "reconstruction")
DATASET = "outage"


@dataclass
class Outcome:
    acknowledged: list[int] = field(default_factory=list)  # the images' numbers
    degraded: list[int] = field(default_factory=list)  # acknowledged without one of the stores
    reads: list[int] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # calls that failed in spite of the SDK's retries
    wrong: list[int] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # acknowledged, and not readable at the end


def _is_exact(number):
    return number % 4 == 0


def _write(dataset, number):
    file = encoded(photo(number))
    return dataset.put(f"{number}.png", file, label=number, exact=_is_exact(number))


def _is_right(dataset, number):
    if _is_exact(number):
        return dataset.download(f"{number}.png") == encoded(photo(number))
    return psnr(photo(number), dataset.get(f"{number}.png")) >= 40


def run_outage(cluster, token, *, clients, seconds):
    """The kills begin a third of the way in. Every client writes at least once before and after them."""
    outcome, stop = Outcome(), threading.Event()
    has_begun = threading.Semaphore(0)

    def write_and_read(dataset, number, choice):
        try:
            if _write(dataset, number).degraded:
                outcome.degraded.append(number)
            outcome.acknowledged.append(number)
            for wanted in (number, choice.choice(outcome.acknowledged)):
                (outcome.reads if _is_right(dataset, wanted) else outcome.wrong).append(wanted)
        except corevault.Error as error:
            outcome.errors.append(str(error))

    def client(number):
        with corevault.connect(cluster.url, token=token) as vault:
            dataset, choice = vault.dataset(DATASET), random.Random(number)
            try:
                write_and_read(dataset, number, choice)
            finally:
                has_begun.release()
            is_last = False
            while not is_last:
                is_last, number = stop.is_set(), number + clients
                write_and_read(dataset, number, choice)

    def check(dataset, number):
        try:
            if not _is_right(dataset, number):
                outcome.wrong.append(number)
        except corevault.Error as error:
            outcome.lost.append(f"{number}.png: {error}")

    with ThreadPoolExecutor(clients) as pool:
        began, running = time.monotonic(), [pool.submit(client, number) for number in range(clients)]
        try:
            for _ in running:
                has_begun.acquire()
            for step, service in enumerate(VICTIMS):
                time.sleep(max(0, began + seconds * (3 + step) / 9 - time.monotonic()))
                cluster.running(service)[0].kill()
            time.sleep(max(0, began + seconds - time.monotonic()))
        finally:
            stop.set()
        for future in running:
            future.result()
        with corevault.connect(cluster.url, token=token) as vault:
            list(pool.map(lambda number: check(vault.dataset(DATASET), number), outcome.acknowledged))
    return outcome
