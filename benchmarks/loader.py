"""The loaders beside their peers, on one MinIO and the same cores: python -m benchmarks.loader FOLDER

FOLDER holds PNGs of one size. It needs minio, curl and openssl, and: pip install webdataset litdata
Each figure is one shuffled epoch through a DataLoader, from starting its workers to the last uint8 batch.
"""

import argparse
import io
import os
import statistics
import tempfile
import time
from bisect import bisect_left
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

import corevault
from benchmarks.codec import jpeg
from benchmarks.loader_peers import PEERS
from benchmarks.loader_server import TlsMinio
from corevault.cli.terminal import show_table
from corevault.torch import Indexed, Stream
from corevault_engine.parallel import core_count, ordered_map
from tests.samples import decoded, psnr
from tests.servers import Service

BATCH = 32
BASELINE = "minio SDK", "PNG"


def equal_jpeg(png, floor):
    """The smallest JPEG that is as faithful, with or without full colour; or else the most faithful."""
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))

    def at(subsampling):
        def reaches(quality):
            return psnr(pixels, decoded(jpeg(pixels, quality, subsampling))) >= floor

        quality = bisect_left(range(101), True, 1, key=reaches)
        file = jpeg(pixels, min(quality, 100), subsampling)
        return quality > 100, 0 if quality > 100 else len(file), subsampling != "444", file

    return min(map(at, ("444", "420")))[-1]


def images_per_second(examples, workers, expected):
    shuffle = not isinstance(examples, IterableDataset)
    start = time.perf_counter()
    count = sum(
        len(images)
        for images, _ in DataLoader(
            examples, BATCH, shuffle, num_workers=workers, multiprocessing_context="fork"
        )
    )
    seconds = time.perf_counter() - start
    assert count == expected, f"{count} images of {expected}"
    return count / seconds


def contenders(stack, pngs, copies, workers):
    """By (loader, what it reads): the bytes of an image, and the function that opens the examples."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ.update(
        AWS_SHARED_CREDENTIALS_FILE=str(scratch / "credentials"), COREVAULT_KEY_FILE=str(scratch / "key")
    )
    server = stack.enter_context(TlsMinio(scratch / "minio", scratch / "credentials"))
    vault = stack.enter_context(corevault.create(scratch / "vault", [server.new_store() for _ in range(5)]))
    images = vault.dataset("images")
    report = images.put_many((f"{index}.png", png) for index, png in enumerate(pngs * copies))
    url, token = stack.enter_context(Service(scratch / "vault")).url, vault.create_token(["read"]).token
    remote = stack.enter_context(corevault.connect(url, token=token)).dataset("images")

    size = report.record_bytes / len(images)
    found = {
        ("corevault Stream", "cores"): (size, lambda: Stream(images)),
        ("corevault Stream, by URL", "cores"): (size, lambda: Stream(remote)),
        ("corevault Indexed", "cores"): (size, lambda: Indexed(images)),
    }
    floors = [images.info(f"{index}.png").psnr or np.inf for index in range(len(pngs))]
    jpegs = list(ordered_map(lambda pair: equal_jpeg(*pair), zip(pngs, floors, strict=True)))
    for format, files in {"PNG": pngs, "JPEG": jpegs}.items():
        for name, store in PEERS.items():
            server.client().make_bucket(bucket := f"{name}-{format}".lower().replace(" ", "-"))
            found[name, format] = (
                statistics.mean(map(len, files)),
                store(server, bucket, files * copies, workers, scratch),
            )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=300, help="the most files to take")
    parser.add_argument(
        "--copies", type=int, default=5, help="of each, so that an epoch is long enough to time"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=core_count())
    options = parser.parse_args()
    pngs = [path.read_bytes() for path in sorted(options.folder.rglob("*.png"))[: options.count]]
    if not pngs:
        parser.error(f"There are no PNGs in {options.folder}.")
    total = len(pngs) * options.copies

    with ExitStack() as stack:
        found = contenders(stack, pngs, options.copies, options.workers)
        rates = {key: [] for key in found}
        for _ in range(options.rounds):  # in turn, so that a disturbance hits all alike
            for key, (_, examples) in found.items():
                rates[key].append(images_per_second(examples(), options.workers, total))

    print(f"{total:,} images, {options.workers} workers, the median of {options.rounds} epochs")
    rows = []
    for key, runs in rates.items():
        rate, spread = statistics.median(runs), f"{min(runs):,.0f}–{max(runs):,.0f}"
        speed_up = rate / statistics.median(rates[BASELINE])
        rows.append([*key, f"{found[key][0] / 1000:.1f}", f"{rate:,.0f}", spread, f"{speed_up:.2f}×"])
    show_table(["loader", "reads", "kB an image", "images/s", "range", "against minio SDK, PNG"], rows)


if __name__ == "__main__":
    main()
