"""A small and a large vault of tiny images, side by side: python -m benchmarks.scale FOLDER

Each long operation runs in a process of its own, so that its peak memory can be told.
"""

import argparse
import multiprocessing
import os
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

import corevault
from corevault.cli.terminal import show_table
from corevault_engine.catalog.entries import Entry
from corevault_engine.dispersal.layout import Layout
from corevault_engine.recording import Order, Recipe, examine_all, make_records
from corevault_engine.vault import committing, packing

DELETED_SHARE = 200  # one image in so many, which leaves no pack untouched


def name_of(number):
    return f"{number // 1000:04}/{number:07}.png"


def stores_of(folder):
    return [folder.with_suffix(f".store-{number}") for number in range(5)]


def fill(folder, count):
    """Packs as `put` writes them, all of one 4×4 PNG, in the stores alone: `recover` makes the catalog."""
    pixels = np.arange(16, dtype=np.uint8).reshape(4, 4)
    ((details, record),) = make_records(
        *examine_all([Order("a.png", pixels, "0" * 32, Recipe(None, "tt", False))])
    )
    with corevault.create(folder.with_suffix(".first"), stores_of(folder)) as vault:
        engine = vault._engine
        for first in range(0, count, packing.MAX_ENTRIES):
            with engine.catalog.writing() as connection:
                pack, version = committing.reserve(engine, connection, {}, packing.TARGET_BYTES)
            numbers = range(first, min(first + packing.MAX_ENTRIES, count))
            entries = (Entry("d", name_of(n), version, version, n % 10, {}, None, details) for n in numbers)
            content, _ = packing.build_pack([(entry, record) for entry in entries], [])
            size = Layout.holding(engine.scheme, sum(map(len, content))).shard_size
            engine.shards.write(pack._replace(shard_size=size), content)


def recover(folder, count):
    report = corevault.recover(folder, stores_of(folder))
    assert (report.complete, report.datasets[0].images) == (True, count)


def verify(folder, _):
    with corevault.connect(folder) as vault:
        assert vault.verify().sound


def compact(folder, count):
    with corevault.connect(folder) as vault:
        names = [name_of(number) for number in range(0, count, DELETED_SHARE)]
        deleted = len(list(vault._backend.delete_many("d", names)))
        report = vault.compact(now=True)
        assert report.erased >= count / packing.MAX_ENTRIES
        assert (report.left_behind, len(vault.dataset("d"))) == ([], count - deleted)


def measured(operation, folder, count):
    began = time.perf_counter()
    operation(folder, count)
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(operation, folder, count):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measured, operation, folder, count).result()


QUESTIONS = {
    "get": lambda vault, number: vault.dataset("d").get(name_of(number)),
    "ls, a page": lambda vault, _: list(islice(vault.dataset("d").infos(), 1000)),
    "ls, a page of a prefix": lambda vault, number: list(
        islice(vault.dataset("d").infos(name_of(number)[:5]), 1000)
    ),
    "status": lambda vault, _: vault.status(),
}


def question_row(name, folders):
    """Medians. The sizes take turns, so that both meet the same machine."""
    rng, times = random.Random(0), {count: [] for count in folders}
    vaults = {count: corevault.connect(folder) for count, folder in folders.items()}
    for _ in range(60):
        for count, vault in vaults.items():
            number, began = rng.randrange(count), time.perf_counter()
            QUESTIONS[name](vault, number)
            times[count].append(time.perf_counter() - began)
    small, large = (1000 * statistics.median(found) for found in times.values())
    return name, f"{small:.2f} ms", f"{large:.2f} ms", f"{large / small:.2f}", ""


def operation_row(operation, folders):
    (small, _), (large, peak) = (apart(operation, folder, count) for count, folder in folders.items())
    return operation.__name__, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}", f"{peak:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="on the disk to measure; needs some GB for a million images"
    )
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=1_000_000)
    options = parser.parse_args()
    counts = options.small, options.large
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        os.environ["XDG_CONFIG_HOME"] = scratch
        os.environ.pop("COREVAULT_KEY_FILE", None)
        for operation in (fill, recover, verify, compact):  # so that no timing includes imports
            operation(Path(scratch) / "warm", 10)
        folders = {count: Path(scratch) / str(count) for count in counts}
        operation_row(fill, folders)
        rows = [operation_row(recover, folders), operation_row(verify, folders)]
        rows += [question_row(name, folders) for name in QUESTIONS]
        rows.append(operation_row(compact, folders))
    show_table(("", *(f"{count:,} images" for count in counts), "ratio", "peak memory"), rows)


if __name__ == "__main__":
    main()
