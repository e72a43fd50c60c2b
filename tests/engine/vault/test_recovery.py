import itertools
import json
import shutil
from dataclasses import replace

import pytest

import corevault
from corevault_engine.dispersal.layout import SEALED_PIECE_BYTES
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.selection import Selection
from corevault_engine.settings import PRIVACY_MODELS
from corevault_engine.stores.folder import FolderStore
from tests.engine.vault import rig
from tests.engine.vault.rig import blob, contents, fill, pack_rows, shards_of


@pytest.fixture
def history(vault, data):
    fill(vault, "kept", "relabelled", "overwritten", "deleted", "reborn")
    data.relabel("relabelled", "3"), data.relabel("relabelled", 3)
    data.put("overwritten", blob(1), "new", {"n": [2**70, 0.1, None, "\0é"]}, overwrite=True)
    data.delete("deleted"), data.delete("reborn")
    data.put("reborn", blob(2))
    return contents(vault)


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
def test_any_three_stores_in_any_order_restore_everything(vault, data, history, stores, tmp_path):
    assert history.keys() == {"kept", "relabelled", "overwritten", "reborn"}
    before = rig.stored_files(vault)
    for number, three in enumerate(itertools.combinations(stores[::-1], 3)):
        report, other = rig.recover(vault, tmp_path / str(number), three)
        with other:
            assert (report.complete, report.datasets) == (True, vault.datasets())
            assert contents(other) == history
            assert list(other.dataset("d").infos(attachments=True)) == list(data.infos(attachments=True))
    assert rig.stored_files(vault) == before


def test_a_recovered_vault_gets_new_stores_and_carries_on(vault, history, stores, tmp_path):
    _, other = rig.recover(vault, tmp_path / "new", stores[2:])
    other.replace_store("unknown:1", tmp_path / "first")
    assert other.replace_store("unknown:2", tmp_path / "second").sound
    expected = history | fill(other, "more")
    assert not other.compact(now=True).left_behind
    assert rig.recovered_contents(other, tmp_path / "newer", rig.locations(other)[:3]) == expected


def test_into_postgresql(vault, history, stores, postgres, tmp_path):
    assert corevault.recover(tmp_path / "new", stores, catalog=postgres.new_database()).complete
    with corevault.connect(tmp_path / "new") as other:
        assert not other.compact(now=True).left_behind
        assert contents(other) == history


@pytest.mark.parametrize("damage", ["removed", "garbled"])
def test_in_its_own_folder_once_the_catalog_is_gone(make_vault, damage):
    vault = make_vault()
    expected, folder = fill(vault, "a"), vault._engine.config.folder
    with pytest.raises(corevault.Conflict, match="already belongs"):
        rig.recover(vault, folder)
    vault.close()
    if damage == "garbled":
        (folder / "catalog.db").write_bytes(blob(1, 5000))
        with pytest.raises(corevault.Corrupt, match="Move it away"):
            corevault.connect(folder)
    (folder / "catalog.db").unlink()
    with pytest.raises(corevault.NotFound, match="corevault recover"):
        corevault.connect(folder)
    assert contents(rig.recover(vault, folder)[1]) == expected


def test_old_packs_that_come_back_do_not_bring_back_a_deleted_image(vault, data, tmp_path):
    fill(vault, "a")
    data.relabel("a", "new")
    old = rig.stored_files(vault)
    data.delete("a")
    vault.compact(now=True), vault.compact(now=True)
    for path, content in old.items():
        path.write_bytes(content)
    report, other = rig.recover(vault, tmp_path / "new")
    assert (report.complete, contents(other)) == (True, {})


@pytest.mark.parametrize("harm", [lambda shard: shard.unlink(), rig.flip])
def test_a_deletion_that_cannot_be_read_is_never_passed_over(vault, data, faults, stores, tmp_path, harm):
    fill(vault, "a")
    faults.set("dead", stores[4])
    data.delete("a")
    faults.clear()
    shards = shards_of(vault, pack_rows(vault)[1])
    sound = shards[0].read_bytes()
    harm(shards[0]), harm(shards[1])
    report, other = rig.recover(vault, tmp_path / "new")
    assert not report.complete
    assert str(stores[3]) in report.problems[0]

    other.compact(now=True)
    assert shards[3].exists()
    shards[0].write_bytes(sound)
    with pytest.raises(corevault.Conflict, match="corevault recover"):
        other.compact()
    assert rig.recovered_contents(vault, tmp_path / "newer") == {}


def test_an_image_known_only_from_its_relabelling_is_listed(vault, data, tmp_path):
    fill(vault, "a")
    data.relabel("a", "new")
    for shard in shards_of(vault, pack_rows(vault)[0]):
        shard.unlink()
    report, other = rig.recover(vault, tmp_path / "new")
    assert (report.complete, report.lost.names, contents(other)) == (False, ["d/a"], {})


@pytest.mark.parametrize("claimed", [0, 1, 2 * SEALED_PIECE_BYTES + 1, "longer", 1 << 50, 1 << 70, -5])
def test_most_stores_may_lie_about_a_shards_size(make_vault, stores, tmp_path, monkeypatch, claimed):
    vault = make_vault(stores, needed=2)
    expected = fill(vault, "a", size=70_000) | fill(vault, "b", size=131_200)
    honest = FolderStore.list

    def lying(store):
        for listed in honest(store):
            size = listed.size + 5 if claimed == "longer" else claimed
            yield listed._replace(size=size) if store.folder in stores[:3] else listed

    monkeypatch.setattr(FolderStore, "list", lying)
    _, other = rig.recover(vault, tmp_path / "new")
    assert contents(other) == expected
    assert {row.pack[1:] for row in pack_rows(other)} == {row.pack[1:] for row in pack_rows(vault)}


def test_stores_without_markers_are_placed_by_their_shards(vault, history, stores, tmp_path):
    for store in stores[:2]:
        (store / MARKER_NAME).unlink()
    _, other = rig.recover(vault, tmp_path / "new", stores[::-1])
    assert rig.folders(other) == stores
    assert [store.rebuilt for store in other.repair().stores] == [0] * 5


def test_refusals_say_why_and_leave_no_folder(vault, make_vault, stores, tmp_path, monkeypatch):
    other, folder = make_vault(), tmp_path / "new"
    with pytest.raises(corevault.Unavailable, match="Too few"):
        corevault.recover(folder, [*stores[:2], *rig.folders(other)[:2]])
    with pytest.raises(corevault.Conflict, match="more than one vault"):
        corevault.recover(folder, [*stores, *rig.folders(other)])
    with pytest.raises(corevault.InvalidArgument, match="--privacy half-open"):
        corevault.recover(folder, rig.folders(make_vault(privacy="half-open")))
    key_file = tmp_path / "key"
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(key_file))
    with pytest.raises(corevault.MissingKey):
        corevault.recover(folder, stores)
    key_file.write_text(json.dumps({"vault": vault.status().vault_id, "keys": ["00" * 32]}))
    with pytest.raises(corevault.WrongKey):
        corevault.recover(folder, stores)
    assert not folder.exists()


def test_a_newer_format_is_refused_by_name(vault, stores, tmp_path):
    folder = shutil.copytree(vault._engine.config.folder, tmp_path / "copy")
    for file in (folder / "vault.json", *(store / MARKER_NAME for store in stores)):
        file.write_bytes(file.read_bytes().replace(b'"format": 1', b'"format": 7'))
    with pytest.raises(corevault.NewerFormat, match="format version 7"):
        corevault.connect(folder)
    with pytest.raises(corevault.NewerFormat, match="format version 7"):
        corevault.recover(tmp_path / "new", stores)


def test_a_snapshot_of_the_lost_catalog_or_of_the_future_is_refused(vault, data, tmp_path):
    fill(vault, "a")
    fill(vault, "b")
    before = vault._backend.plan(Selection(data.name, attachments=True)).selection
    with pytest.raises(corevault.SnapshotExpired):
        vault._backend.plan(replace(before, snapshot=before.snapshot + 1))
    corevault.recover(tmp_path / "new", rig.locations(vault))
    with corevault.connect(tmp_path / "new") as recovered:
        with pytest.raises(corevault.SnapshotExpired):
            recovered._backend.plan(before)
        assert recovered._backend.plan(replace(before, snapshot=None)).images == 2


def test_a_put_with_none_for_a_flag_is_recovered(vault, tmp_path):
    vault.dataset("d").put("a.txt", b"text", screen=None)
    report, recovered = rig.recover(vault, tmp_path / "recovered")
    assert report.complete
    assert recovered.dataset("d").download("a.txt") == b"text"
