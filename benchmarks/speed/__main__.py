"""Every interface beside the peers, on one MinIO and the same cores: python -m benchmarks.speed FOLDER

FOLDER holds photographs, from which the PNGs are made. It needs rclone and GNU time on the PATH.
"""

import argparse
import random
import statistics
import struct
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import corevault
from benchmarks.speed import inputs
from benchmarks.speed.contenders import Cli, Http, MinioSdk, Rclone, Sdk, decode_folder
from corevault.cli.terminal import show_table
from corevault_engine.catalog import packs
from tests.servers import Service, scratch_minio

COUNTS = {"tiny": 2000, "ordinary": 300, "large": 2}
PEERS = ("minio SDK", "rclone crypt")
PROCESS_PER_GET = ("command line", "rclone crypt")


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def one_round(contender, label, copy, folder):
    """Images a second to put and to read, and milliseconds for one random get."""
    names = sorted(path.name for path in folder.iterdir())

    def read():
        assert contender.read(copy, names) == len(names)

    put_rate, read_rate = (
        len(names) / seconds(call) for call in (partial(contender.put, copy, folder), read)
    )
    chosen = random.Random(0).sample(names, min(len(names), 1 if label in PROCESS_PER_GET else 100))
    return (
        put_rate,
        read_rate,
        1000 * statistics.median(seconds(partial(contender.get, copy, name)) for name in chosen),
    )


def race(contenders, kind, folder, rounds):
    """Medians over the rounds, in which the contenders take turns."""
    runs = {label: [] for label in (*contenders, "PNG decode alone")}
    for turn in range(rounds):
        for number, (label, contender) in enumerate(contenders.items()):
            runs[label].append(one_round(contender, label, f"{folder.name}-{turn}-{number}", folder))
        rate = len(list(folder.iterdir())) / seconds(partial(decode_folder, folder))
        runs["PNG decode alone"].append((0, rate, 0))
    found = {
        label: [statistics.median(column) for column in zip(*rows, strict=True)]
        for label, rows in runs.items()
    }
    print(f"\n{kind}: {len(list(folder.iterdir())):,} images of {'×'.join(map(str, inputs.SIZES[kind]))}")
    rows = ((label, *(f"{value:,.1f}" if value else "" for value in row)) for label, row in found.items())
    show_table(("", "put, images/s", "read, images/s", "one get, ms"), rows)

    ours, remote = found["embedded SDK"], found["remote SDK"]
    best = [max(found[peer][column] for peer in PEERS) for column in (0, 1)]
    print(f"embedded over the faster peer: put {ours[0] / best[0]:.2f}, read {ours[1] / best[1]:.2f}")
    print(f"embedded put over PNG decode alone: {ours[0] / found['PNG decode alone'][1]:.2f}")
    print(f"one get over the minio SDK's: {ours[2] / found['minio SDK'][2]:.2f}")
    print(f"remote over embedded: put {remote[0] / ours[0]:.2f}, read {remote[1] / ours[1]:.2f}", flush=True)


def growth(contenders, kind, folders):
    """Ten times the images: the SDK's times, and the command line's times and peak memory."""
    figures = []
    for folder in folders:
        sdk, cli, copy = contenders["embedded SDK"], contenders["command line"], f"growth-{folder.name}"
        row = {
            "SDK put, s": seconds(partial(sdk.put, copy, folder)),
            "SDK read, s": seconds(partial(sdk.read, copy, ())),
        }
        for verb, call in (
            ("put", partial(cli.put, f"{copy}-cli", folder)),
            ("get", partial(cli.read, copy, ())),
        ):
            row |= {f"`{verb}`, s": seconds(call), f"`{verb}`, peak MB": cli.peak_bytes / 1e6}
        figures.append(row)
    few, many = figures
    rows = ((name, f"{few[name]:.2f}", f"{many[name]:.2f}", f"{many[name] / few[name]:.2f}") for name in few)
    print()
    show_table((kind, *(folder.name for folder in folders), "ratio"), rows)


def upkeep(vault, cli):
    """Start-up times, and the vault-wide operations on all that the races stored."""
    print()
    for command in ("--help", "ls", "status"):
        took = statistics.median(seconds(partial(cli.run, command)) for _ in range(5))
        print(f"corevault {command}: {took:.2f} s")
    for name, call in (
        ("compact --now", partial(vault.compact, now=True)),
        ("verify", vault.verify),
        ("audit", vault.audit),
    ):
        print(f"{name}: {seconds(call):.1f} s")
    status = vault.status()
    records = sum(dataset.record_bytes for dataset in status.datasets)
    print(f"all five stores: {status.stored_bytes / records:.3f} times the records")
    print(f"over records and manifests: {status.stored_bytes / packed_bytes(vault._engine):.3f}")


def packed_bytes(engine):
    with engine.catalog.reading() as connection:
        live = packs.in_states(connection, packs.State.LIVE)
    return sum(sum(struct.unpack("<QQ", engine.shards.read(row.pack, 0, 16))) for row in live)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kinds", nargs="*", choices=COUNTS, default=list(COUNTS))
    parser.add_argument(
        "--growth", nargs="*", choices=COUNTS, default=["tiny", "ordinary"], help="at ten times the count"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="keep the made PNGs here")
    options = parser.parse_args()
    with ExitStack() as stack:
        minio, scratch = stack.enter_context(scratch_minio())
        make = partial(inputs.make, inputs.photographs(options.folder), cache=options.cache or scratch)
        home = scratch / "vault"
        vault = stack.enter_context(corevault.create(home, [minio.new_store() for _ in range(5)]))
        url, token = stack.enter_context(Service(home)).url, vault.create_token(["admin"]).token
        contenders = {
            "embedded SDK": Sdk(vault),
            "remote SDK": Sdk(stack.enter_context(corevault.connect(url, token=token))),
            "command line": Cli(home, scratch),
            "plain HTTP": Http(url, token),
            "minio SDK": MinioSdk(minio),
            "rclone crypt": Rclone(minio, scratch),
        }
        for number, (label, contender) in enumerate(contenders.items()):  # imports, compilers and connections
            one_round(contender, label, f"warm-up-{number}", make("ordinary", 4))
        for kind in options.kinds:
            race(contenders, kind, make(kind, COUNTS[kind]), options.rounds)
        upkeep(vault, contenders["command line"])
        for kind in options.growth:
            growth(contenders, kind, [make(kind, COUNTS[kind] * times) for times in (1, 10)])


if __name__ == "__main__":
    main()
