"""Every interface beside the peers, on one MinIO and the same cores: python -m benchmarks.speed FOLDER

FOLDER holds photographs, from which the PNGs are made. It needs rclone and GNU time on the PATH, and
exits 1 if a goal is missed.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.speed import inputs
from benchmarks.speed.features import features, start_up, stored_bytes
from benchmarks.speed.growth import growth
from benchmarks.speed.interfaces import deploy
from benchmarks.speed.measuring import new_copy
from benchmarks.speed.peers import every_peer
from benchmarks.speed.race import check_pixels, one_round, race
from corevault.cli.terminal import show_table
from tests.servers import scratch_minio

COUNTS = {"tiny": 2000, "ordinary": 300, "large": 4}
PARTS = ("race", "features", "growth")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=COUNTS, default=list(COUNTS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--model", help="time `classify` with this timm name or torch.export file")
    parser.add_argument("--cache", type=Path, help="keep the made PNGs here")
    return parser.parse_args()


def warm_up(contenders, folder, model=None):
    """Imports, compilers, connections and models."""
    one_round(contenders, folder)
    for contender in contenders.values() if model else ():
        contender.put(copy := new_copy(), folder)
        contender.classify(copy, model)


def run(part, kind, deploy, peers, make, options):
    """Prints that part's table, and returns its goals."""
    title, count = "×".join(map(str, inputs.SIZES[kind])), COUNTS[kind]
    folder, few = make(kind, count), make("ordinary", 4)
    print(f"\n{part}: {count:,} images of {title}", flush=True)
    if part == "growth":
        return growth(deploy, title, few, folder, make(kind, 10 * count), options.rounds)
    with deploy(options.model if part == "features" else None) as deployment:
        interfaces = deployment.interfaces
        if part == "features":
            warm_up(interfaces, few, options.model)
            features(interfaces, folder, options.model)
            return []
        goals = stored_bytes(deployment.vault, folder, title)
        warm_up(interfaces | peers, few)
        check_pixels(interfaces | peers, folder)
        goals += race(interfaces | peers, kind, folder, options.rounds)
        return goals + (start_up(interfaces) if kind == "ordinary" else [])


def main():
    options, goals = arguments(), []
    with scratch_minio() as (minio, scratch):
        make = partial(inputs.make, inputs.photographs(options.folder), cache=options.cache or scratch)
        peers = every_peer(minio, scratch)
        for part in options.parts:
            for kind in options.kinds:
                goals += run(part, kind, partial(deploy, minio, scratch), peers, make, options)
    print()
    show_table(("goal", "found", "", ""), (goal.row() for goal in goals))
    sys.exit(not all(goal.met for goal in goals))


if __name__ == "__main__":
    main()
