"""Put, read and one get: the interfaces beside the peers."""

import random
import statistics
from typing import NamedTuple

from benchmarks.speed.interfaces import CLI, EMBEDDED
from benchmarks.speed.measuring import Goal, medians, names_in, new_copy, seconds
from benchmarks.speed.peers import MINIO, RCLONE, decode_folder
from corevault.cli.terminal import show_table

GETS = 100
PROCESS_PER_GET = (CLI, RCLONE)


class Figures(NamedTuple):
    put: float  # images a second
    read: float
    get: float  # milliseconds


def one_round(label, contender, folder):
    copy, names = new_copy(), names_in(folder)
    put = seconds(contender.put, copy, folder)
    read = seconds(contender.read, copy, names, gives=len(names))
    chosen = random.Random(copy).sample(names, min(len(names), 1 if label in PROCESS_PER_GET else GETS))
    get = statistics.median(seconds(contender.get, copy, name) for name in chosen)
    return Figures(len(names) / put, len(names) / read, 1000 * get)


def race(contenders, kind, folder, rounds):
    """Medians over the rounds, in which the contenders take turns."""
    runs, decoding = {label: [] for label in contenders}, []
    for _ in range(rounds):
        for label, contender in contenders.items():
            runs[label].append(one_round(label, contender, folder))
        decoding.append(len(names_in(folder)) / seconds(decode_folder, folder))
    found = {label: Figures(*medians(rows)) for label, rows in runs.items()}
    rows = [(label, *(f"{value:,.1f}" for value in figures)) for label, figures in found.items()]
    rows.append(("decoding the PNGs alone", "", f"{statistics.median(decoding):,.1f}", ""))
    show_table(("", "put, images/s", "read, images/s", "one get, ms"), rows)
    return _goals(kind, found, statistics.median(decoding))


def _goals(kind, found, decoding):
    ours, peers = found[EMBEDDED], (found[MINIO], found[RCLONE])
    put, read = ours.put / max(peer.put for peer in peers), ours.read / max(peer.read for peer in peers)
    return {
        "tiny": [
            Goal("32×32: read, over the faster peer", read, at_least=10),
            Goal("32×32: put, over the faster peer", put, at_least=5),
        ],
        "ordinary": [
            Goal("299×299: read, over the faster peer", read, at_least=3),
            Goal("299×299: put, over decoding the PNGs", ours.put / decoding, at_least=0.33),
            Goal("299×299: time of one get, over the minio SDK's", ours.get / found[MINIO].get, at_most=1),
        ],
        "large": [],
    }[kind]
