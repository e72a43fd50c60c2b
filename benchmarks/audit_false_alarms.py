"""How often an audit accuses a sound vault.

    python -m benchmarks.audit_false_alarms FOLDER [--count 500]

Each audit gets a new vault, with a new key and freshly sealed shards, of a random shape and privacy
model. It holds some of the folder's files. Exits 1 past 2 alarms in 500, or if any audit gives no verdict.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import corevault
from corevault_engine.parallel import core_count

SHAPES = [(3, 5), (3, 5), (3, 5), (2, 3), (2, 2), (4, 7)]


def trial(files, number):

    choice = random.Random(number)
    (needed, total), privacy = choice.choice(SHAPES), choice.choice(["encrypted", "half-open"])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["COREVAULT_KEY_FILE"] = f"{scratch}/key"
        stores = [f"{scratch}/store-{position}" for position in range(total)]
        with corevault.create(f"{scratch}/vault", stores, needed=needed, privacy=privacy) as vault:
            for pack in range(choice.randint(1, 3)):
                wanted, chosen = choice.randint(100_000, 1_000_000), []
                while wanted > 0:
                    chosen.append(choice.choice(files))
                    wanted -= chosen[-1].stat().st_size
                named = ((f"{pack}/{index}{file.suffix}", file) for index, file in enumerate(chosen))
                vault.dataset("files").put_many(named, exact=True)
            report = vault.audit()
    alarms = [finding.test for finding in report.content.findings if finding.leak]
    return report.verdict, alarms, report.content.nmi.linkage.p, report.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--processes", type=int, default=core_count())
    options = parser.parse_args()
    files = sorted(
        path for path in options.folder.rglob("*") if path.suffix.lower() in (".png", ".jpg", ".jpeg")
    )
    if not files:
        parser.error(f"{options.folder} holds no PNG or JPEG file")

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    began = time.monotonic()
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(partial(trial, files), range(options.count), chunksize=5)
        verdicts, alarms, nmi_ps, seconds = zip(*results, strict=True)

    counts = Counter(verdicts)
    print(
        f"{options.count} audits in {time.monotonic() - began:.0f} s, {statistics.median(seconds):.2f} s each"
    )
    print(f"false alarms: {counts['leak detected']}", *(test for tests in alarms for test in tests))
    print(f"inconclusive: {counts['inconclusive']}")
    for level in (0.01, 0.05, 0.5):
        print(f"NMI's p is at most {level} in {sum(p <= level for p in nmi_ps) / options.count:.1%}")
    sys.exit(counts["leak detected"] > max(2, options.count // 250) or counts["inconclusive"] > 0)


if __name__ == "__main__":
    main()
