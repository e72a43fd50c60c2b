"""Every operation is killed before and after each store write, store delete and commit that it makes."""

import itertools
import os
import shutil
import signal
from contextlib import suppress

import pytest
from sqlalchemy import Table, event

import corevault
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.vault.inventory import take_inventory
from tests.engine.vault import rig
from tests.engine.vault.crashing import die_at, forked, was_killed
from tests.engine.vault.rig import DATASET, blob, contents, fill

STORES = 3  # with 2 needed: the same steps as with five, and half the points to stop at
KEPT = {"a": (blob("a"), "old")}


def delete(vault):
    with suppress(corevault.NotFound):
        vault.dataset(DATASET).delete("a")


def replace(vault):
    old, new = (vault._engine.config.folder / "stores" / name for name in ("0", "new"))
    if (old / MARKER_NAME).exists():
        assert vault.replace_store(old, new).sound


def repair(vault):
    assert vault.repair().sound


# For each operation: the privacy model, what it does, and the state that it leads to.
OPERATIONS = {
    "overwrite": (
        "encrypted",
        lambda vault: vault.dataset(DATASET).put("a", blob(1), "new", overwrite=True),
        {"a": (blob(1), "new")},
    ),
    "relabel": ("open", lambda vault: vault.dataset(DATASET).relabel("a", "new"), {"a": (blob("a"), "new")}),
    "delete": ("half-open", delete, {}),
    "compact": ("encrypted", lambda vault: vault.compact(now=True), KEPT),
    "repair": ("half-open", repair, KEPT),
    "replace": ("encrypted", replace, KEPT),
    "rotate": ("encrypted", corevault.Vault.rotate_key, KEPT),
    "rotate half-open": ("half-open", corevault.Vault.rotate_key, KEPT),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(tmp_path / "root" / "key"))
    return tmp_path / "root"


def prepare(root, privacy):
    stores = [root / "vault" / "stores" / str(number) for number in range(STORES)]
    with corevault.create(root / "vault", stores, needed=2, privacy=privacy) as vault:
        fill(vault, "a", "secret")
        vault.dataset(DATASET).delete("secret")
        return stores, vault._engine.current_key()


def crashes(root, action):
    """Leaves `root` as each different crash of `action` leaves it, and last as a whole run does."""
    start, previous = shutil.copytree(root, root.with_name("start")), None
    for point in itertools.count():
        shutil.rmtree(root)
        shutil.copytree(start, root)
        killed = was_killed(forked(lambda point=point: (die_at(point), action())))
        # Nothing may have changed between the end of one step and the start of the next.
        files = sorted((path.parent, path.stat().st_size) for path in root.rglob("*") if path.is_file())
        if files != previous or point % 2:
            yield point
        previous = files
        if not killed:
            return


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_crash_loses_nothing_and_a_rerun_finishes(root, operation):
    privacy, run, done = OPERATIONS[operation]
    stores, old_key = prepare(root, privacy)
    if operation == "repair":
        shutil.rmtree(stores[0])
    points = 0
    for point in crashes(root, lambda: run(corevault.connect(root / "vault"))):
        points += 1
        with corevault.connect(root / "vault") as vault:
            assert contents(vault) in (KEPT, done), point
            assert rig.recovered_contents(vault, root / "recovered") in (contents(vault), done), point
            run(vault)
            rig.age(vault, rig.HOUR)
            assert not vault.compact(now=True).left_behind, point
            assert contents(vault) == done, point
            assert vault.verify().sound, point
            assert b"secret" not in rig.readable_bytes(vault), point
            assert [len(rig.shard_files(store)) for store in rig.folders(vault)] == [1] * STORES, point
            if "rotate" in operation:
                assert not take_inventory(vault._engine.shards, [old_key], {}).packs, point
                assert not any(old_key.secret.hex() in file.read_text() for file in root.glob("key*")), point
    assert points > 2 * STORES


def test_a_crashed_recovery_is_never_opened_and_can_be_rerun(root):
    stores, _ = prepare(root, "encrypted")
    unfinished = 0
    for point in crashes(root, lambda: corevault.recover(root / "new", stores)):
        try:
            corevault.connect(root / "new").close()
        except corevault.NotFound:
            unfinished += 1
            assert corevault.recover(root / "new", stores).complete, point
        with corevault.connect(root / "new") as vault:
            assert contents(vault) == KEPT, point
    assert unfinished >= 3


def test_a_recovery_killed_among_its_first_tables_can_be_rerun(root):
    stores, _ = prepare(root, "encrypted")

    def recover():
        event.listen(Table, "after_create", lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
        corevault.recover(root / "new", stores)

    assert was_killed(forked(recover))
    assert corevault.recover(root / "new", stores).complete
