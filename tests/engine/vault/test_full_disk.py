import errno
import os
import subprocess

import pytest

import corevault
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.protocol import StoreFull
from corevault_engine.vault import packing
from tests.engine.vault import rig
from tests.engine.vault.rig import DATASET, blob, contents, fill


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a tmpfs is not allowed here")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def leave_free(disk, size):
    filler = disk / "filler"
    filler.unlink(missing_ok=True)
    facts = os.statvfs(disk)
    filler.write_bytes(bytes(max(facts.f_bavail * facts.f_frsize - size, 0)))


@pytest.mark.parametrize("on_it", ["catalog", "stores", "both"])
def test_a_real_disk_fills_at_each_stage_of_a_write_and_a_compaction(small_disk, tmp_path, on_it):
    stores = [(tmp_path if on_it == "catalog" else small_disk) / str(number) for number in range(5)]
    folder = (tmp_path if on_it == "stores" else small_disk) / "vault"
    with corevault.create(folder, stores) as vault:
        expected, refused = fill(vault, "a"), 0
    for free in (0, 8 << 10, 40 << 10, 64 << 10, 100 << 10, 160 << 10, 300 << 10, 1 << 20):
        name = str(free)
        leave_free(small_disk, free)
        try:
            with corevault.connect(folder) as vault:
                fill(vault, name, size=20_000)
                expected[name] = blob(name, 20_000), "old"
                vault.compact(now=True)
        except corevault.DiskFull:
            refused += 1
        (small_disk / "filler").unlink()
        with corevault.connect(folder) as vault:
            assert contents(vault) == expected
            expected |= fill(vault, name, size=20_000)
    assert 0 < refused < 8
    with corevault.connect(folder) as vault:
        assert vault.repair().sound
        assert rig.recovered_contents(vault, tmp_path / "new") == expected


def test_one_full_store_degrades_a_write_and_two_refuse_it(vault, data, faults, stores):
    faults.set("full", stores[0])
    assert data.put("a", blob(1)).degraded
    faults.set("full", stores[1])
    with pytest.raises(corevault.DiskFull, match="the disk is full"):
        data.put("b", blob(2))
    assert contents(vault) == {"a": (blob(1), None)}


def test_a_disk_that_fills_at_the_sync_keeps_no_partial_file(vault, data, stores, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    key = vault.export_key()
    monkeypatch.setattr(os, "fsync", full)
    for operation in (lambda: data.put("a", blob(1)), vault.rotate_key):
        with pytest.raises(corevault.DiskFull):
            operation()
    assert not any(map(rig.shard_files, stores))
    assert vault.export_key() == key


@pytest.mark.parametrize("operation", ["compact", "rotate"])
def test_upkeep_makes_its_own_room(vault, stores, monkeypatch, operation):
    expected = {}
    for number in range(6):
        expected |= fill(vault, f"kept-{number}", f"gone-{number}", size=30_000)
        vault.dataset(DATASET).delete(f"gone-{number}"), expected.pop(f"gone-{number}")
    write = FolderStore.write

    def used(folder):
        return sum(shard.stat().st_size for shard in rig.shard_files(folder))

    room = used(stores[0]) + 25_000

    def write_within_room(store, name, content):
        if used(store.folder) + len(content) > room:
            raise StoreFull("the disk is full")
        write(store, name, content)

    monkeypatch.setattr(FolderStore, "write", write_within_room)
    monkeypatch.setattr(packing, "TARGET_BYTES", 30_000)
    assert not (vault.compact(now=True) if operation == "compact" else vault.rotate_key()).left_behind
    assert contents(vault) == expected
