"""How long an audit takes as a vault grows, on folders and on one MinIO.

    python -m benchmarks.audit_time FOLDER [--copies 10] [--packs 1000] [--only folders|minio]

The vault holds the folder's images; then also exact copies of them, and many tiny packs.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import corevault
from corevault.cli.terminal import show_table, size_text
from tests.servers import Minio


def measure(vault, kind):
    began = time.monotonic()
    for store in vault._engine.stores.stores:
        list(store.list())
    listing = time.monotonic() - began
    plain, with_cores = ([vault.audit(cores=cores) for _ in range(3)] for cores in (False, True))
    status = vault.status()
    times = (f"{statistics.median(report.seconds for report in run):.2f}" for run in (plain, with_cores))
    return kind, size_text(status.stored_bytes), status.packs, f"{listing:.2f}", *times, plain[0].verdict


def grow(vault, kind, options):
    vault.dataset("cores").put_folder(options.folder)
    yield measure(vault, kind)
    for copy in range(options.copies):
        vault.dataset(f"copy-{copy}").put_folder(options.folder, exact=True)
    for number in range(options.packs):
        vault.dataset("notes").put(f"{number}.txt", b"a note")
    yield measure(vault, kind)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--packs", type=int, default=1000)
    parser.add_argument("--only", choices=["folders", "minio"])
    options, rows = parser.parse_args(), []
    for kind in [options.only] if options.only else ["folders", "minio"]:
        with ExitStack() as stack:
            scratch, stores = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
            os.environ["COREVAULT_KEY_FILE"] = str(scratch / "key")
            if kind == "minio":
                os.environ["AWS_SHARED_CREDENTIALS_FILE"] = str(scratch / "credentials")
                server = stack.enter_context(Minio(scratch / "minio", scratch / "credentials"))
                stores = [server.new_store() for _ in range(5)]
            rows += grow(stack.enter_context(corevault.create(scratch / "vault", stores)), kind, options)
    show_table(("stores", "stored", "packs", "listing s", "audit s", "with cores s", "verdict"), rows)


if __name__ == "__main__":
    main()
