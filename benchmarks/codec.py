"""The codec beside JPEG, WebP, AVIF and PNG at one PSNR floor: python -m benchmarks.codec FOLDER

`sizes` gives each lossy peer the lowest quality that meets the floor on each image. `speed` times the
codecs in turns and keeps each one's best pass. `large` tiles the folder into 24 megapixels. `start`
times a new process with an empty cache, and then with a warm one.
"""

import argparse
import bisect
import importlib
import io
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from corevault import codec
from corevault_engine.codec.batches import encode_batch
from corevault_engine.codec.model import build_model, trained_tables
from corevault_engine.parallel import batches

PEERS = {
    "JPEG": {},
    "WebP": {},
    "AVIF": {"subsampling": "4:4:4", "speed": 6, "max_threads": 1, "advanced": {"tune": "psnr"}},
}


def jpeg(image, quality, subsampling="444"):
    """Pillow cannot optimize a JPEG of over a byte or two a pixel, as a noisy image's is."""
    rows = np.ascontiguousarray(image)
    return bytes(imagecodecs.jpeg8_encode(rows, quality, subsampling=subsampling, optimize=True))


def save(image, name, **options):
    if name == "JPEG":
        return jpeg(image, **options)
    file = io.BytesIO()
    Image.fromarray(image).save(file, name, **PEERS.get(name, {}), **options)
    return file.getvalue()


def load(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def at_floor(image, name, floor):
    """Where no quality reaches the floor, WebP goes lossless and the others take their best."""

    def reaches(quality):
        error = np.mean((load(save(image, name, quality=quality)) - image.astype(np.float32)) ** 2)
        return error <= 255**2 * 10 ** (-floor / 10)

    quality = bisect.bisect_left(range(101), True, key=reaches)
    lossless = {"lossless": True} if quality > 100 and name == "WebP" else {}
    return save(image, name, quality=min(quality, 100), **lossless)


def sizes(images, options):
    coded = codec.encode_many(images, options.psnr)
    reached = [one.psnr for one in coded]
    print(f"PSNR: lowest {min(reached):.3f}, median {np.median(reached):.3f} dB")
    fixed = build_model(trained_tables() | {"tt_starts": np.zeros(1)})
    files = {
        "ht": [one.data for one in codec.encode_many(images, options.psnr, "ht")],
        "fixed DCT": [one.data for one in encode_batch(images, options.psnr, "tt", fixed)],
        "PNG": [save(image, "PNG") for image in images],
        **{name: [at_floor(image, name, options.psnr) for image in images] for name in options.peers},
    }
    if options.prototype:
        sys.path.append(str(options.prototype.parent))
        encode = importlib.import_module(options.prototype.stem).encode
        files["prototype"] = [encode(image, options.psnr) for image in images]
    ours = np.array([len(one.data) for one in coded])
    print(f"tt / raw: {ours.sum() / sum(image.size for image in images):.4f}")
    for name, theirs in files.items():
        lengths = np.array([len(file) for file in theirs])
        print(f"tt / {name}: {ours.sum() / lengths.sum():.4f}, smaller on {(lengths < ours).sum()}")


def best_times(jobs, clock=time.process_time, passes=5):
    best = dict.fromkeys(jobs, np.inf)
    for _, (name, job) in itertools.product(range(passes), jobs.items()):
        start = clock()
        job()
        best[name] = min(best[name], clock() - start)
    return best


def each(function, items, mapper=map):
    """Results are let go at once, as a loader's are."""
    return lambda: sum(1 for _ in mapper(function, items))


def batched_work(images, floor):
    groups = list(batches(images, lambda image: image.size, 1 << 20, 256))
    datas = [[one.data for one in codec.encode_many(group, floor)] for group in groups]
    return {"encode": (partial(codec.encode_many, psnr=floor), groups), "decode": (codec.decode_many, datas)}


def speed(images, options):
    work = batched_work(images, options.psnr)
    jobs = {name: each(*job) for name, job in work.items()}
    jobs["PNG decode"] = each(load, [save(image, "PNG") for image in images])
    jobs["JPEG decode"] = each(load, [at_floor(image, "JPEG", options.psnr) for image in images])
    best = best_times(jobs)
    for name, seconds in best.items():
        print(
            f"{name}: {1000 * seconds / len(images):.3f} ms an image, {seconds / best['PNG decode']:.2f} of"
            f" PNG's decode, {seconds / best['JPEG decode']:.2f} of JPEG's"
        )
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(2) as two:
        for name, (function, items) in work.items():
            jobs = {
                pool: each(function, items * (2 if name == "encode" else 8), pool.map) for pool in (one, two)
            }
            wall = best_times(jobs, time.perf_counter, 3)
            print(f"{name}: two threads are {wall[one] / wall[two]:.2f} times as fast as one")


def large(images, options):
    mosaic, side = np.zeros((4000, 6000, 3), np.uint8), min(min(image.shape[:2]) for image in images)
    for (top, left), image in zip(
        itertools.product(range(0, 4000, side), range(0, 6000, side)), itertools.cycle(images)
    ):
        cell = mosaic[top : top + side, left : left + side]
        cell[:] = image[: cell.shape[0], : cell.shape[1]]
    codec.decode(codec.encode(images[0]))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    (coded,) = codec.encode_many([mosaic], options.psnr)
    codec.decode(coded.data)
    grown = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    print(
        f"{coded.psnr:.3f} dB; peak memory, with the image and its copy: {1 + grown / mosaic.size:.2f} of raw"
    )
    small, whole = batched_work(images, options.psnr), batched_work([mosaic], options.psnr)
    for name in small:
        best = best_times({"small": each(*small[name]), "whole": each(*whole[name])}, passes=3)
        ratio = best["whole"] / mosaic.size / (best["small"] / sum(image.size for image in images))
        print(f"{name}: {best['whole']:.2f} s, {ratio:.2f} of the small images' time per pixel")


def start(images, options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_bytes(codec.encode(images[0]))
        decode = f"pixels = codec.decode(open({folder + '/data'!r}, 'rb').read())"
        for cache, name, code in [
            ("a", "first decode", decode),
            ("b", "first decode and encode", f"{decode}; codec.encode(pixels)"),
            ("b", "later", f"{decode}; codec.encode(pixels)"),
        ]:
            command = [sys.executable, "-c", f"from corevault import codec; {code}"]
            run = partial(
                subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{cache}"}, check=True
            )
            print(f"{name}: {best_times({name: run}, time.perf_counter, 1)[name]:.2f} s")


def main():
    parts = {part.__name__: part for part in (sizes, speed, large, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--psnr", type=float, default=40.0)
    parser.add_argument("--skip", type=int, default=0, help="leave out the first images, by name")
    parser.add_argument("--every", type=int, default=1, help="take every n-th image")
    parser.add_argument(
        "--shrink", type=int, default=1, help="scale down by this factor, to hide JPEG's blocks"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--prototype", type=Path, help="a Python file whose encode(pixels, psnr) gives bytes to compare with"
    )
    options = parser.parse_args()
    paths = sorted(p for p in options.folder.rglob("*") if p.suffix.lower() in (".png", ".jpg", ".jpeg"))
    images = [
        np.asarray(Image.open(path).convert("RGB").reduce(options.shrink))
        for path in paths[options.skip :: options.every]
    ]
    if not images:
        parser.error("no PNG or JPEG images in this folder")
    print(f"{len(images)} images")
    for name in [options.only] if options.only else ["large", "sizes", "speed", "start"]:
        parts[name](images, options)


if __name__ == "__main__":
    main()
