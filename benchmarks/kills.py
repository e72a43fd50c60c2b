"""Random `kill -9`s across every operation: python -m benchmarks.kills FOLDER

A process runs one operation, and is killed at a random moment of it. Then every
acknowledged change must be there, and the operation must succeed when it is simply run again.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from pathlib import Path

import corevault
from corevault.cli.terminal import show_table
from corevault_engine.settings import PRIVACY_MODELS
from tests.engine.vault import rig
from tests.engine.vault.crashing import forked, was_killed
from tests.servers import Minio

OPERATIONS = ("put", "overwrite", "relabel", "delete", "compact", "repair", "rotate", "recover", "replace")
KILLS_PER_VAULT = 25


class Trial:
    """One vault, and the dict that it must equal."""

    def __init__(self, root, new_store, privacy, rng):
        self.root, self.new_store, self.privacy, self.rng = root, new_store, privacy, rng
        self.folder, self.numbers = root / "vault", itertools.count()
        with corevault.create(self.folder, [new_store(at) for at in range(5)], privacy=privacy) as vault:
            self.expected = rig.fill(vault, *(f"first-{number}" for number in range(30)), size=5000)

    def plan(self, kind, vault):
        """A function that runs the operation on an open vault, and the changes that it makes."""
        rng, stores = self.rng, rig.locations(vault)
        name, position = rng.choice(sorted(self.expected)), rng.randrange(5)
        if kind in ("put", "overwrite"):
            names = [name] if kind == "overwrite" else [f"new-{next(self.numbers)}" for _ in range(5)]
            changes = {name: (rig.blob(rng.random(), rng.choice([100, 30_000])), kind) for name in names}
            items = [(name, *state) for name, state in changes.items()]
            return lambda vault: vault.dataset(rig.DATASET).put_many(items, overwrite=kind != "put"), changes
        if kind == "relabel":
            state = self.expected[name][0], rng.randrange(1000)
            return lambda vault: vault.dataset(rig.DATASET).relabel(name, state[1]), {name: state}
        if kind == "delete":
            return lambda vault: delete(vault, name), {name: None}
        if kind == "repair":
            store = vault._engine.stores[position]
            for listed in list(store.list()):
                store.delete(listed.name)
        new = self.new_store(position)
        return {
            "compact": lambda vault: vault.compact(now=True),
            "repair": lambda vault: vault.repair(),
            "rotate": lambda vault: vault.rotate_key(),
            "recover": lambda _: self.recover(stores),
            "replace": lambda vault: replace(vault, stores[position], new),
        }[kind], {}

    def recover(self, stores):
        with suppress(corevault.Conflict):  # the killed run had finished
            corevault.recover(self.root / "recovered", stores, privacy=self.privacy)

    def kill_during(self, kind, seconds):
        """Returns whether the kill came before the end, and after how many seconds."""
        with corevault.connect(self.folder) as vault:
            self.expected |= rig.fill(vault, f"more-{next(self.numbers)}")  # something to compact
            run, changes = self.plan(kind, vault)
        listening, telling = Pipe(duplex=False)

        def work():
            vault = corevault.connect(self.folder)
            telling.send("begun")
            run(vault)
            telling.send("acknowledged")
            signal.pause()

        child = forked(work)
        telling.close()
        listening.recv()
        began = time.perf_counter()
        listening.poll(seconds)
        os.kill(child, signal.SIGKILL)
        took = time.perf_counter() - began
        assert was_killed(child)
        acknowledged = False
        with suppress(EOFError):
            acknowledged = bool(listening.recv())
        self.check(kind, run, changes, acknowledged)
        return not acknowledged, took

    def check(self, kind, run, changes, acknowledged):
        after = {name: state for name, state in (self.expected | changes).items() if state}
        with corevault.connect(self.folder) as vault:
            assert rig.contents(vault) in ([after] if acknowledged else [self.expected, after]), kind
            if not acknowledged:
                run(vault)
            assert rig.contents(vault) == after, kind
            assert vault.verify(quick=True).sound, kind
        if kind == "recover":
            with corevault.connect(self.root / "recovered") as recovered:
                assert rig.contents(recovered) == after
            shutil.rmtree(self.root / "recovered")
        self.expected = after

    def finish(self):
        with corevault.connect(self.folder) as vault:
            rig.age(vault, rig.HOUR)
            assert not vault.compact(now=True).left_behind
            assert vault.verify().sound
            report, recovered = rig.recover(
                vault, self.root / "last", self.rng.sample(rig.locations(vault), 3)
            )
            assert rig.contents(vault) == rig.contents(recovered) == self.expected
            assert report.complete


def delete(vault, name):
    with suppress(corevault.NotFound):  # the killed run had committed
        vault.dataset(rig.DATASET).delete(name)


def replace(vault, old, new):
    with suppress(corevault.NotFound):  # the killed run had finished
        vault.replace_store(old, new)
    assert new in rig.locations(vault)


def run_kills(scratch, new_store, count, rng):
    """The kills that landed, by operation. Each is timed at random within the operation's usual length."""
    landed, usual = Counter(), {}
    models = itertools.cycle(PRIVACY_MODELS)
    while landed.total() < count:
        privacy = next(models)
        trial = Trial(Path(tempfile.mkdtemp(dir=scratch)), new_store, privacy, rng)
        target = min(landed.total() + KILLS_PER_VAULT, count)
        while landed.total() < target:
            kinds = [kind for kind in OPERATIONS if (kind, privacy) != ("rotate", "open")]
            kind = min(rng.sample(kinds, len(kinds)), key=landed.__getitem__)
            killed, took = trial.kill_during(kind, rng.random() * usual[kind] if kind in usual else 60)
            landed[kind] += killed
            usual[kind] = usual[kind] * 1.05 if killed else took
        trial.finish()
    return landed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for scratch files")
    parser.add_argument("--on-folders", type=int, default=125, metavar="KILLS")
    parser.add_argument("--on-minio", type=int, default=75, metavar="KILLS")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, found = random.Random(options.seed), {}
    with tempfile.TemporaryDirectory(dir=options.folder) as name, ExitStack() as stack:
        scratch = Path(name).resolve()
        os.environ.pop("COREVAULT_KEY_FILE", None)
        os.environ.update(XDG_CONFIG_HOME=name, AWS_SHARED_CREDENTIALS_FILE=str(scratch / "credentials"))
        with corevault.create(scratch / "warm") as vault:  # so that no kill lands among imports
            rig.fill(vault, "a"), vault.rotate_key(), rig.recover(vault, scratch / "warmer")
        if options.on_folders:
            found["folders"] = run_kills(
                scratch, lambda _: tempfile.mkdtemp(dir=scratch), options.on_folders, rng
            )
        if options.on_minio:
            servers = [
                stack.enter_context(Minio(scratch / f"minio-{at}", scratch / "credentials"))
                for at in range(5)
            ]
            found["MinIO"] = run_kills(scratch, lambda at: servers[at].new_store(), options.on_minio, rng)
    show_table(
        ("kills on", *OPERATIONS, "all"),
        (
            (stores, *(landed[kind] for kind in OPERATIONS), landed.total())
            for stores, landed in found.items()
        ),
    )
    print("No acknowledged change was lost, and every operation succeeded when run again.")


if __name__ == "__main__":
    main()
