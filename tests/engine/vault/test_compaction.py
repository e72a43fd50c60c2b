import shutil
import sqlite3
from contextlib import closing

import pytest
from minio.versioningconfig import VersioningConfig

import corevault
from corevault_engine.catalog import database
from corevault_engine.vault import committing, packing, rewriting
from corevault_engine.vault.shards import Shards
from tests.engine.vault import rig
from tests.engine.vault.rig import (
    DAY,
    HOUR,
    age,
    blob,
    contents,
    cut_off,
    fill,
    meanwhile,
    pack_rows,
    shards_of,
)


def test_deleted_images_leave_no_trace(vault, data, tmp_path):
    expected = fill(vault, "kept", "secret-name")
    data.put("secret-name", blob(1), "secret-label", {"who": "secret-person"}, overwrite=True)
    data.relabel("secret-name", "secret-relabel")
    traces = [
        b"secret-name",
        b"secret-label",
        b"secret-person",
        b"secret-relabel",
        blob(1),
        blob("secret-name"),
    ]
    data.delete("secret-name")
    assert all(trace in rig.readable_bytes(vault) for trace in traces)

    assert not vault.compact(now=True).left_behind
    assert not any(trace in rig.readable_bytes(vault) for trace in traces)
    assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == {"kept": expected["kept"]}


def test_small_packs_are_merged_once(vault, stores):
    expected = fill(vault, "a") | fill(vault, "b") | fill(vault, "c")
    assert vault.compact(now=True) == corevault.CompactReport(written=1, retired=3, erased=3)
    assert [len(rig.shard_files(store)) for store in stores] == [1] * 5
    assert vault.compact(now=True) == corevault.CompactReport()
    assert contents(vault) == expected


def test_a_running_epoch_keeps_its_snapshot_for_a_day(vault, data):
    expected = fill(vault, "a") | fill(vault, "b")
    first, second = rig.reader(vault), rig.reader(vault)
    data.delete("a")
    assert vault.compact().waiting == 3
    age(vault, DAY - HOUR)
    assert vault.compact().erased == 0
    assert {info.name: (record, info.label) for info, record in first} == expected
    age(vault, 2 * HOUR)
    assert vault.compact().erased == 3
    with pytest.raises(corevault.SnapshotExpired):
        list(second)


def test_a_get_follows_its_image_into_the_new_pack(vault, data):
    fill(vault, "a"), fill(vault, "b")
    with meanwhile(Shards, "read", lambda: vault.compact(now=True)):
        assert data.download("a") == blob("a")


@pytest.mark.parametrize(
    ("change", "state"),
    [
        (lambda data: data.delete("a"), {}),
        (lambda data: data.relabel("a", "new"), {"a": (blob("a"), "new")}),
        (lambda data: data.put("a", blob(2), overwrite=True), {"a": (blob(2), None)}),
    ],
)
def test_a_change_made_while_its_pack_is_copied_stands(vault, data, tmp_path, change, state):
    fill(vault, "a", "secret")
    data.delete("secret")
    with rig.before_commit(lambda: change(data)):
        assert not vault.compact(now=True).left_behind
    assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == state
    assert blob("secret") not in rig.readable_bytes(vault)


def test_two_compactions_at_once_both_finish(vault, data):
    expected = fill(vault, "a") | fill(vault, "b")
    with meanwhile(Shards, "write", lambda: vault.compact(now=True)):
        assert not vault.compact(now=True).left_behind
    assert contents(vault) == expected
    assert vault.verify().sound


def test_a_relabelling_pack_goes_even_if_its_record_moves_later(vault, data, tmp_path, monkeypatch):
    fill(vault, "a", *"uvwxyz", "gone")
    fill(vault, "secret")
    data.put_many([(name, blob(name), "new") for name in ("a", "secret")], overwrite=True)
    data.delete("secret"), data.delete("gone")
    # `recover` numbers the packs with the fewest shards first.
    shards_of(vault, pack_rows(vault)[2])[0].unlink()
    _, other = rig.recover(vault, tmp_path / "new")
    monkeypatch.setattr(packing, "MAX_ENTRIES", 1)
    assert not other.compact(now=True).left_behind
    assert b"secret" not in rig.readable_bytes(other)


def test_a_writer_at_work_is_left_alone(vault, data):
    reports = []
    with rig.before_commit(lambda: reports.append(vault.compact(now=True))):
        data.put("a", blob(1))
    assert reports == [corevault.CompactReport()]
    assert data.download("a") == blob(1)


def test_a_stalled_writer_loses_its_pack_and_writes_again(vault, data, stores):
    with meanwhile(Shards, "write", lambda: (age(vault, HOUR), vault.compact())):
        data.put("a", blob(1))
    assert data.download("a") == blob(1)
    assert [len(rig.shard_files(store)) for store in stores] == [1] * 5


def test_leftovers_of_a_crashed_write_are_removed(vault, data, stores):
    with cut_off():
        data.put("a", blob(1))
    shards = shards_of(vault, pack_rows(vault, "pending")[0])
    shards[0].rename(shards[0].with_name(f"{shards[0].name[:48]}.{'0' * 16}.partial"))
    shards[1].unlink(), shards[2].unlink()
    (stores[3] / "notes.txt").write_text("not ours")
    age(vault, HOUR)
    assert vault.compact() == corevault.CompactReport(erased=1)
    assert [path.name for store in stores for path in rig.shard_files(store)] == ["notes.txt"]


def test_a_shard_that_lands_after_its_pack_was_erased_is_removed(vault, data):
    fill(vault, "a")
    shard = shards_of(vault, pack_rows(vault)[0])[0]
    content = shard.read_bytes()
    data.delete("a")
    vault.compact(now=True)
    shard.write_bytes(content)
    vault.compact()
    assert not shard.exists()


@pytest.mark.parametrize("crashed", ["compact", "put"])
def test_now_erases_the_copy_that_a_crash_has_just_left(vault, data, crashed):
    fill(vault, "a"), fill(vault, "secret")
    with cut_off():
        vault.compact() if crashed == "compact" else data.put("secret", blob(1), overwrite=True)
    data.delete("secret")
    assert not vault.compact(now=True).left_behind
    assert b"secret" not in rig.readable_bytes(vault)


def test_deletions_stay_queued_for_a_store_that_is_away(vault, data, faults, stores):
    fill(vault, "a")
    shard = shards_of(vault, pack_rows(vault)[0])[4]
    data.delete("a")
    faults.set("dead", stores[4])
    (note,) = vault.compact(now=True).left_behind
    assert str(stores[4]) in note
    assert (shard.exists(), vault.status().packs_to_erase) == (True, 2)
    faults.clear()
    assert not vault.compact(now=True).left_behind
    assert (shard.exists(), vault.status().packs_to_erase) == (False, 0)


def test_a_bucket_that_keeps_versions_is_named(make_vault, minio):
    vault = make_vault([minio.new_store() for _ in range(3)], needed=2)
    minio.client().set_bucket_versioning(vault._engine.stores[1].address.bucket, VersioningConfig("Enabled"))
    (note,) = vault.compact(now=True).left_behind
    assert note.startswith(f"{rig.locations(vault)[1]} keeps old versions")


def test_a_restored_catalog_is_refused(vault, data, tmp_path):
    fill(vault, "a"), fill(vault, "b")
    vault.compact()
    restored = rig.backup(vault, tmp_path / "restored")
    fill(vault, "c")
    before = rig.stored_files(vault)
    for operation in (lambda: restored.compact(now=True), restored.rotate_key):
        with pytest.raises(corevault.Conflict, match="corevault recover"):
            operation()
    assert rig.stored_files(vault) == before


@pytest.mark.parametrize("away", [False, True])
def test_a_catalog_saved_during_a_write_keeps_that_write(vault, data, faults, stores, tmp_path, away):
    copies = []
    with rig.before_commit(lambda: copies.append(rig.backup(vault, tmp_path / "restored"))):
        expected = fill(vault, "a")
    (restored,) = copies
    age(restored, DAY)
    if away:
        for shard in shards_of(vault, pack_rows(vault)[0])[:2]:
            shard.unlink()
        faults.set("dead", stores[4])
        assert "Unfinished writes: 1" in restored.compact(now=True).left_behind[0]
        faults.clear()
    assert not restored.compact(now=True).left_behind
    assert contents(restored) == expected
    assert restored.verify().sound


def test_a_catalog_recovered_during_a_write_keeps_that_write(vault, tmp_path):
    expected = fill(vault, "a")
    late = {shard: shard.read_bytes() for shard in shards_of(vault, pack_rows(vault)[0])[1:]}
    for shard in late:
        shard.unlink()
    report, other = rig.recover(vault, tmp_path / "new")
    assert report.leftovers == 1
    for shard, content in late.items():
        shard.write_bytes(content)
    other.compact(now=True)
    assert contents(vault) == contents(other) == expected


def test_two_catalogs_cannot_erase_one_copy_each(vault, tmp_path, monkeypatch):
    expected = fill(vault, "a") | fill(vault, "b")
    vault.compact()
    shards_of(vault, pack_rows(vault)[0])[0].unlink()  # so that `recover` prefers the retired copies
    _, other = rig.recover(vault, tmp_path / "new")
    monkeypatch.setattr(packing, "MAX_ENTRIES", 2)  # no pack is small
    assert other.compact(now=True) == corevault.CompactReport(retired=1, erased=1)
    assert "Retired packs that were kept" in "".join(vault.compact(now=True).left_behind)
    assert contents(other) == expected


def test_a_lone_shard_in_a_store_that_recover_did_not_see_stops_nothing(
    vault, data, faults, stores, tmp_path
):
    fill(vault, "a"), fill(vault, "b")
    faults.set("dead", stores[4])
    vault.compact(now=True)
    _, other = rig.recover(vault, tmp_path / "new")
    faults.clear()
    assert other.repair().sound
    assert not other.compact(now=True).left_behind
    other.rotate_key()
    assert [len(rig.shard_files(store)) for store in stores] == [1] * 5


def test_a_lost_pack_of_deletions_is_written_again_from_the_catalog(vault, data):
    fill(vault, "a")
    data.delete("a")
    vault.compact(now=True)
    for shard in shards_of(vault, pack_rows(vault)[0])[:3]:
        shard.unlink()
    assert vault.compact(now=True) == corevault.CompactReport(written=1, retired=1, erased=1)
    assert vault.verify().sound


def test_a_pack_that_cannot_be_read_is_kept(vault, data):
    fill(vault, "a", "b")
    data.delete("b")
    shards = shards_of(vault, pack_rows(vault)[0])
    sound = shards[0].read_bytes()
    for shard in shards[:3]:
        rig.flip(shard)
    assert "could not be read whole" in vault.compact(now=True).left_behind[0]
    shards[0].write_bytes(sound)
    assert data.download("a") == blob("a")


@pytest.mark.parametrize("harm", [lambda shard: shard.unlink(), rig.flip])
def test_retired_packs_stay_while_their_successor_is_lost(vault, tmp_path, harm):
    expected = fill(vault, "a") | fill(vault, "b")
    vault.compact()
    for shard in shards_of(vault, pack_rows(vault)[0])[:3]:
        harm(shard)
    vault.verify()
    assert vault.compact(now=True).erased == 0
    assert rig.recovered_contents(vault, tmp_path / "new") == expected


def test_a_crashed_write_that_is_also_damaged_blocks_no_rotation(vault, data, stores):
    with cut_off():
        data.put("a", blob(1))
    for shard in shards_of(vault, pack_rows(vault, "pending")[0])[:3]:
        rig.flip(shard)
    age(vault, HOUR)
    assert "unknown content" in vault.compact().left_behind[0]
    assert not vault.rotate_key().left_behind
    assert not any(map(rig.shard_files, stores))


def test_a_reader_that_holds_the_catalogs_old_pages_is_reported(vault, data, monkeypatch):
    fill(vault, "secret")
    monkeypatch.setattr(database, "LOCK_SECONDS", 0.1)
    impatient = corevault.connect(vault._engine.config.folder)
    with closing(sqlite3.connect(vault._engine.config.catalog)) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM images").fetchall()
        data.delete("secret")
        assert "catalog's old pages" in impatient.compact(now=True).left_behind[0]
    assert not impatient.compact(now=True).left_behind
    assert b"secret" not in rig.readable_bytes(vault)


def test_stores_that_go_away_midway_stop_it_with_nothing_lost(vault, faults, stores):
    expected = fill(vault, "a") | fill(vault, "b")
    for owner, name in ((rewriting.Rewrite, "run"), (committing, "build_pack")):
        with (
            meanwhile(owner, name, lambda: faults.set("dead", *stores[:3])),
            pytest.raises(corevault.Unavailable),
        ):
            vault.compact(now=True)
        faults.clear()
        assert contents(vault) == expected


def test_an_unmounted_disk_does_not_confirm_deletions(vault, data, stores, tmp_path):
    fill(vault, "a")
    data.delete("a")
    shutil.move(stores[0], tmp_path / "unmounted")
    stores[0].mkdir()
    assert vault.compact(now=True).erased == 0
    assert not any(stores[0].iterdir())
