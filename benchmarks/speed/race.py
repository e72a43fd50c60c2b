"""Put, read and one get: the interfaces beside the peers."""

import math
import os
import random
import statistics
from typing import NamedTuple

from benchmarks.speed.interfaces import CLI, EMBEDDED
from benchmarks.speed.measuring import Goal, medians, names_in, new_copy, seconds
from benchmarks.speed.peers import DECODERS, MINIO, MINIO_LIBPNG, RCLONE, decode_folder
from corevault.cli.terminal import show_table
from corevault_engine.parallel import batches
from corevault_engine.settings import DEFAULT_PSNR
from tests.samples import decoded, psnr

GETS, TURN = 100, 25
PROCESS_PER_GET = (CLI, RCLONE)


class Figures(NamedTuple):
    put: float  # images a second
    read: float
    get: float  # milliseconds


def _level_the_field(folder):
    """rclone drops what it reads from the page cache, and an fsync would wait for others' files."""
    for path in folder.iterdir():
        path.read_bytes()
    os.sync()


def check_pixels(contenders, folder):
    """Untimed, so that no contender wins with wrong pixels."""

    def is_right(name, pixels):
        return psnr(decoded((folder / name).read_bytes()), pixels) >= DEFAULT_PSNR

    for label, contender in contenders.items():
        contender.put(copy := new_copy(), folder)
        for name in random.sample(names_in(folder), 2):
            assert is_right(name, contender.get(copy, name)), (label, name)
        if hasattr(contender, "scan"):
            right = [name for name, pixels in contender.scan(copy) if is_right(name, pixels)]
            assert sorted(right) == names_in(folder), label


def one_round(contenders, folder):
    names, copies = names_in(folder), {label: new_copy() for label in contenders}
    rates, gets = {}, {label: [] for label in contenders}
    for label, contender in contenders.items():
        _level_the_field(folder)
        put = seconds(contender.put, copies[label], folder)
        read = seconds(contender.read, copies[label], names, gives=len(names))
        rates[label] = len(names) / put, len(names) / read
    # Gets are short, so they take short turns: the machine's speed drifts from one second to the next.
    for turn, chosen in enumerate(batches(random.sample(names, min(len(names), GETS)), len, math.inf, TURN)):
        for label, contender in contenders.items():
            asked = chosen if label not in PROCESS_PER_GET else [] if turn else chosen[:1]
            gets[label] += [seconds(contender.get, copies[label], name) for name in asked]
    return {label: Figures(*rates[label], 1000 * statistics.median(gets[label])) for label in contenders}


def race(contenders, kind, folder, rounds):
    """Medians over the rounds, in which the contenders take turns."""
    runs, decoding = [], []
    for _ in range(rounds):
        runs.append(one_round(contenders, folder))
        decoding.append(
            [len(names_in(folder)) / seconds(decode_folder, folder, decode) for decode in DECODERS]
        )
    found = {label: Figures(*medians(run[label] for run in runs)) for label in contenders}
    pillow, libpng = medians(decoding)
    rows = [(label, *(f"{value:,.1f}" for value in figures)) for label, figures in found.items()]
    rows.append(("decoding the PNGs alone", "", f"{pillow:,.1f}", ""))
    rows.append(("decoding them with imagecodecs", "", f"{libpng:,.1f}", ""))
    show_table(("", "put, images/s", "read, images/s", "one get, ms"), rows)
    return _goals(kind, found, pillow)


def _goals(kind, found, decoding):
    """Reads are held to the peers that decode with Pillow, and puts to all."""
    ours = found[EMBEDDED]
    put = ours.put / max(found[peer].put for peer in (MINIO, RCLONE, MINIO_LIBPNG))
    read = ours.read / max(found[peer].read for peer in (MINIO, RCLONE))
    get = ours.get / found[MINIO].get
    return {
        "tiny": [
            Goal("32×32: read, over the faster peer with Pillow", read, at_least=10),
            Goal("32×32: put, over the faster peer", put, at_least=5),
        ],
        "ordinary": [
            Goal("299×299: read, over the faster peer with Pillow", read, at_least=3),
            Goal("299×299: put, over Pillow's decoding of the PNGs", ours.put / decoding, at_least=0.33),
            Goal("299×299: time of one get, over the minio SDK's with Pillow", get, at_most=1),
        ],
        "large": [],
    }[kind]
