import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import corevault
from corevault_engine.dispersal.layout import SEALED_PIECE_BYTES
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.settings import PRIVACY_MODELS
from corevault_engine.stores.folder import FolderStore, mount_points
from corevault_engine.vault import health
from tests.engine.vault import rig
from tests.engine.vault.rig import contents, fill, flip, pack_rows, shards_of
from tests.servers import program

DAMAGE = {
    "flipped": lambda shard, _: flip(shard),
    "truncated": lambda shard, _: shard.write_bytes(shard.read_bytes()[:-1]),
    "cut at a piece": lambda shard, _: shard.write_bytes(shard.read_bytes()[:SEALED_PIECE_BYTES]),
    "emptied": lambda shard, _: shard.write_bytes(b""),
    "extended": lambda shard, _: shard.write_bytes(shard.read_bytes() + b"more"),
    "swapped": lambda shard, other: shutil.copy(other, shard),
}


def counts(report):
    return [(store.missing, store.damaged, store.rebuilt) for store in report.stores]


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_survived_and_repaired(vault, faults, stores, damage):
    expected = fill(vault, "a", size=250_000)
    shards = shards_of(vault, pack_rows(vault)[0])
    DAMAGE[damage](shards[1], shards[0])
    shards[2].unlink()
    assert contents(vault) == expected

    report = vault.verify()
    assert counts(report) == [(0, 0, 0), (0, 1, 0), (1, 0, 0), (0, 0, 0), (0, 0, 0)]
    assert (report.sound, report.at_risk.names, report.lost.count) == (False, ["d/a"], 0)
    assert vault.status().can_lose == 0

    assert counts(vault.repair()) == [(0, 0, 0), (0, 0, 1), (0, 0, 1), (0, 0, 0), (0, 0, 0)]
    assert vault.verify().sound
    assert vault.status().can_lose == 2
    faults.set("dead", stores[0], stores[3])
    assert contents(vault) == expected


def test_quick_only_lists_but_never_clears_what_reading_found(vault):
    fill(vault, "a")
    flip(shards_of(vault, pack_rows(vault)[0])[0])
    assert vault.verify(quick=True).sound
    assert not vault.verify().sound
    assert not vault.verify(quick=True).sound
    assert vault.repair(quick=True).sound


def test_three_shards_damaged_in_different_blocks_lose_nothing(vault):
    expected = fill(vault, "a", size=400_000)
    for block, shard in enumerate(shards_of(vault, pack_rows(vault)[0])[:3]):
        flip(shard, block * SEALED_PIECE_BYTES + 20)
    assert vault.verify().lost.count == 0
    assert contents(vault) == expected
    assert vault.repair().sound


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
def test_wiped_stores_are_refilled(vault, stores, tmp_path):
    expected = fill(vault, "a") | fill(vault, "b")
    for store in stores[:2]:
        shutil.rmtree(store)
    assert vault.status().can_lose == 0
    assert vault.repair().sound
    assert rig.recovered_contents(vault, tmp_path / "new", stores[:3]) == expected


def test_a_wiped_store_does_not_count_while_its_repair_is_unfinished(vault, stores):
    fill(vault, "a")
    shutil.rmtree(stores[0])

    def stop():
        raise rig.CutOff

    with pytest.raises(rig.CutOff), rig.meanwhile(health, "restore", stop):
        vault.repair()
    assert (stores[0] / MARKER_NAME).exists()
    assert vault.status().can_lose == 1


def test_a_write_without_one_store_is_degraded_until_repair(vault, data, faults, stores):
    faults.set("dead", stores[4])
    assert data.put("a", rig.blob(1)).degraded
    assert not vault.repair().sound
    faults.clear()
    assert (vault.status().degraded_packs, vault.status().can_lose) == (1, 1)
    assert vault.repair(quick=True).stores[4].rebuilt == 1
    assert (vault.status().degraded_packs, vault.status().can_lose) == (0, 2)


def test_any_flipped_bit_of_a_marker_is_repaired(vault, stores):
    marker = stores[0] / MARKER_NAME
    sound = marker.read_bytes()
    claims = json.loads(sound.splitlines()[0])
    spots = [sound.index(text.encode()) for text in (claims["vault"], claims["keys"][0], "encrypted")]
    digits = [
        sound.index(f'"{name}": '.encode()) + len(name) + 4 for name in ("format", "needed", "position")
    ]
    for offset in (0, len(sound) - 5, *spots, *digits):
        marker.write_bytes(sound[:offset] + bytes([sound[offset] ^ 2]) + sound[offset + 1 :])
        assert vault.verify().stores[0].problem
        assert vault.repair().sound
        assert marker.read_bytes() == sound


def test_repair_leaves_the_markers_of_a_later_release(vault, stores):
    for marker in (store / MARKER_NAME for store in stores):
        marker.write_bytes(marker.read_bytes().replace(b'"format": 1', b'"format": 2'))
    before = rig.stored_files(vault)
    assert "format version 2" in vault.repair().stores[0].problem
    assert rig.stored_files(vault) == before


def test_repair_leaves_another_vaults_store_and_an_unmounted_disk(make_vault, tmp_path):
    stores = [tmp_path / f"disk-{number}" / "shards" for number in range(5)]
    vault, other = make_vault(stores), make_vault()
    fill(vault, "a")
    shutil.rmtree(stores[0].parent)
    shutil.rmtree(stores[1])
    shutil.copytree(rig.folders(other)[1], stores[1])
    problems = [store.problem for store in vault.repair().stores]
    assert "mounted" in problems[0]
    assert "another vault" in problems[1]
    assert not stores[0].parent.exists()
    assert [path.read_bytes() for path in stores[1].iterdir()] == [
        (rig.folders(other)[1] / MARKER_NAME).read_bytes()
    ]


@pytest.fixture
def mounted(monkeypatch):
    """The id of the file system that is mounted at each folder."""
    mounts, statvfs, real = {}, os.statvfs, mount_points()

    def facts(path):
        found = [number for point, number in mounts.items() if Path(path).is_relative_to(point)]
        return SimpleNamespace(f_fsid=found[0]) if found else statvfs(path)

    monkeypatch.setattr(os, "statvfs", facts)
    monkeypatch.setattr("corevault_engine.stores.folder.mount_points", lambda: real | set(mounts))
    return mounts


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


@pytest.mark.parametrize("inside", [".", "shards"])
@pytest.mark.parametrize("known_from", ["init", "verify", "repair", "replace", "nothing"])
def test_repair_does_not_fill_an_empty_mount_point(make_vault, stores, mounted, tmp_path, inside, known_from):
    point = tmp_path / "mnt"
    if known_from in ("init", "replace", "nothing"):
        mounted[point] = 7
    vault = make_vault([stores[0] if known_from == "replace" else point / inside, *stores[1:]])
    fill(vault, "a")
    mounted[point] = 7  # otherwise the store has been moved to a disk of its own, under the same path
    if known_from == "replace":
        vault.replace_store(stores[0], point / inside)
    elif known_from in ("verify", "repair"):
        assert getattr(vault, known_from)(quick=True).sound
    del mounted[point]
    empty(point)
    if known_from == "nothing":
        _, vault = rig.recover(vault, tmp_path / "recovered")
    for _ in range(2):
        assert "is the disk mounted" in vault.repair().stores[0].problem
    assert not any(point.iterdir())


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
def test_a_wiped_disk_is_refilled_and_a_new_one_once_it_is_named(make_vault, stores, mounted, privacy):
    mounted[stores[0]] = 7
    vault = make_vault(stores, privacy=privacy)
    fill(vault, "a")
    empty(stores[0])
    assert vault.repair().stores[0].rebuilt == 1
    empty(stores[0])
    mounted[stores[0]] = 8  # as a container sees the empty mount point of its host, too
    assert not vault.repair().sound
    assert vault.replace_store(stores[0], stores[0]).stores[0].rebuilt == 1
    empty(stores[0])
    assert vault.repair().sound


def test_a_store_that_is_wiped_after_recover_is_refilled(vault, stores, tmp_path):
    fill(vault, "a")
    _, recovered = rig.recover(vault, tmp_path / "recovered")
    empty(stores[0])
    assert recovered.repair().sound


def test_a_folder_bound_from_the_same_file_system_is_a_mount_point(tmp_path):
    point = tmp_path / "é \\ mnt"
    point.mkdir()
    script = f"import sys, pathlib, {FolderStore.__module__} as f\n"
    script += "print(f.FolderStore(pathlib.Path(sys.argv[1])).file_system())"
    bound = 'mount --bind "$0" "$0" && exec "$1" -c "$2" "$0/shards"'
    command = [program("unshare"), "-rm", "sh", "-c", bound, point, sys.executable, script]
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert found.endswith(f" at {point}\n")


def test_its_shards_vouch_for_a_disk_without_a_marker(vault, stores, mounted):
    fill(vault, "a")
    mounted[stores[0]] = 7
    (stores[0] / MARKER_NAME).unlink()
    assert vault.repair().sound


def test_a_key_and_catalog_from_before_a_rotation_cannot_take_the_markers_back(vault, tmp_path, monkeypatch):
    fill(vault, "a")
    (tmp_path / "old.key").write_text(vault.export_key())
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(tmp_path / "old.key"))
    restored = rig.backup(vault, tmp_path / "restored")
    vault.rotate_key()
    before = rig.stored_files(vault)
    with pytest.raises(corevault.WrongKey, match="before a rotation"):
        restored.repair()
    assert rig.stored_files(vault) == before


def test_verify_finds_that_the_catalog_is_out_of_date(vault, tmp_path):
    restored = rig.backup(vault, tmp_path / "restored")
    fill(vault, "a")
    report = restored.verify(quick=True)
    assert (report.sound, report.unknown_packs) == (False, 1)


def lose_last_blocks(vault):
    shards = shards_of(vault, pack_rows(vault)[0])
    for shard in shards[:3]:
        shard.write_bytes(shard.read_bytes()[: 2 * SEALED_PIECE_BYTES])
    return shards


def test_only_the_images_in_lost_blocks_are_lost(vault, data):
    expected = fill(vault, *"abcdefgh", size=50_000)
    lose_last_blocks(vault)
    lost = {name.removeprefix("d/") for name in vault.repair().lost.names}
    assert len(lost) == 5
    assert vault.status().can_lose < 0
    for name in lost:
        with pytest.raises(corevault.Unavailable, match="damaged"):
            data.download(name)
    assert all(data.download(name) == expected[name][0] for name in expected.keys() - lost)


def test_a_lost_image_is_stored_again_and_not_skipped(vault, tmp_path):
    expected = fill(vault, *"abcdefgh", size=50_000)
    lose_last_blocks(vault)
    assert vault.verify().lost.count
    fill(vault, *expected, size=50_000)
    assert contents(vault) == expected
    assert not vault.compact(now=True).left_behind
    assert vault.verify().sound


def test_a_store_that_once_answers_wrongly_keeps_its_shard_while_others_are_away(
    vault, faults, stores, monkeypatch
):
    expected = fill(vault, "a", size=250_000)
    shard = shards_of(vault, pack_rows(vault)[0])[0]
    store, sound = vault._engine.stores[0], shard.read_bytes()
    read = store.read
    monkeypatch.setattr(
        store, "read", lambda name, *span: read(name, *span)[: -1 if name == shard.name else None]
    )
    faults.set("dead", *stores[3:])
    assert vault.repair().lost_packs == 1
    assert shard.read_bytes() == sound
    monkeypatch.undo()
    assert contents(vault) == expected


def test_verify_ignores_packs_that_compact_replaces_meanwhile(vault, data):
    fill(vault, "a", "b")
    data.delete("a")
    with rig.meanwhile(health, "take_inventory", lambda: vault.compact(now=True)):
        assert vault.verify().sound


def test_status_counts_disks_as_well_as_stores(vault):
    status = vault.status()
    assert (status.can_lose, status.can_lose_sites) == (2, 0)
