"""Reads from five MinIO processes, with some dead or frozen: python -m benchmarks.faults FOLDER"""

import argparse
import os
import random
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import corevault
from corevault.cli.terminal import show_table
from tests.samples import photo
from tests.servers import Minio


@contextmanager
def failing(servers, fault):
    with ExitStack() as undo:
        for server in servers:
            undo.callback(server.start if fault == "dead" else server.thaw)
            server.kill() if fault == "dead" else server.freeze()
        yield


def scan_rate(folder, seconds):
    """Images a second, from a new connection that has yet to find out which stores fail."""
    with corevault.connect(folder) as vault:
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            count += sum(1 for _ in vault.dataset("d").scan())
    return count / elapsed


def slowest_get(folder, names):
    slowest = 0
    with corevault.connect(folder) as vault:
        for name in names:
            began = time.perf_counter()
            vault.dataset("d").get(name)
            slowest = max(slowest, time.perf_counter() - began)
    return slowest


def seconds_to_fail(folder, culprits):
    began = time.perf_counter()
    with pytest.raises(corevault.Unavailable) as refusal:
        scan_rate(folder, 1)
    assert all(store in str(refusal.value) for store in culprits), refusal.value
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for scratch files")
    parser.add_argument("--count", type=int, default=600, help="images of 224×224")
    parser.add_argument("--seconds", type=float, default=12, help="of scanning in each case")
    parser.add_argument("--exact", action="store_true", help="store PNGs, which move more bytes than cores")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name, ExitStack() as stack:
        scratch = Path(name).resolve()
        os.environ.pop("COREVAULT_KEY_FILE", None)
        os.environ.update(XDG_CONFIG_HOME=name, AWS_SHARED_CREDENTIALS_FILE=str(scratch / "credentials"))
        servers = [
            stack.enter_context(Minio(scratch / f"minio-{at}", scratch / "credentials")) for at in range(5)
        ]
        stores, folder = [server.new_store() for server in servers], scratch / "vault"
        with corevault.create(folder, stores) as vault:
            photos = ((f"{seed}.png", photo(seed, 224, 224)) for seed in range(options.count))
            vault.dataset("d").put_many(photos, exact=options.exact)
            names = random.Random(0).choices(vault.dataset("d").names(), k=100)
        scan_rate(folder, 0.5)
        healthy = scan_rate(folder, options.seconds)
        rows = [("none", f"{healthy:,.0f}", "100%", f"{slowest_get(folder, names):.2f} s", "")]
        for fault in ("frozen", "dead"):
            with failing(servers[:2], fault):  # the worst two: the others' pieces need erasure decoding
                rate, slowest = scan_rate(folder, options.seconds), slowest_get(folder, names)
                with failing(servers[2:3], fault):
                    seconds = seconds_to_fail(folder, stores[:3])
            rows.append(
                (fault, f"{rate:,.0f}", f"{rate / healthy:.0%}", f"{slowest:.2f} s", f"{seconds:.1f} s")
            )
    show_table(("two stores", "images/s", "of healthy", "slowest get", "with a third, fails in"), rows)


if __name__ == "__main__":
    main()
