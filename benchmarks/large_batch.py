"""The service's peak memory while it takes one large batch: python -m benchmarks.large_batch FOLDER

FOLDER's PNGs are sent again and again under new names, in one request, to a vault on MinIO.
"""

import argparse
import json
import re
import time
from itertools import count, cycle
from pathlib import Path

import httpx

import corevault
from tests.servers import Service, scratch_minio


def body(files, size):
    for number, file in zip(count(), cycle(files)):
        yield json.dumps({"name": f"{number}.png", "size": len(file)}).encode() + b"\n" + file
        size -= len(file)
        if size <= 0:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=2)
    options = parser.parse_args()
    files = [path.read_bytes() for path in sorted(options.folder.glob("*.png"))[:300]]
    with (
        scratch_minio() as (minio, scratch),
        corevault.create(scratch / "vault", [minio.new_store() for _ in range(5)]) as vault,
        Service(scratch / "vault") as service,
    ):
        headers = {"Authorization": f"Bearer {vault.create_token(['write']).token}"}
        began, content = time.perf_counter(), body(files, options.gigabytes * 1e9)
        answer = httpx.post(
            f"{service.url}/v1/datasets/batch/images", content=content, headers=headers, timeout=600
        )
        took, result = time.perf_counter() - began, answer.raise_for_status().json()
        [stored] = vault.datasets()
        assert (len(result["written"]), result["refused"]) == (stored.images, [])
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1])
    print(f"{stored.images:,} images, {stored.source_bytes / 1e9:.2f} GB, in {took:.0f} s")
    print(f"the service's peak memory: {peak * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
