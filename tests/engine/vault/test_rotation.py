import stat
from unittest import mock

import pytest

import corevault
from corevault_engine.dispersal.marker import MARKER_NAME, read_marker
from corevault_engine.vault import committing, late_shards, rotation
from corevault_engine.vault.inventory import take_inventory
from corevault_engine.vault.shards import Shards
from tests.engine.vault import rig
from tests.engine.vault.rig import blob, contents, cut_off, fill, meanwhile

with_a_key = pytest.mark.parametrize("privacy", ["encrypted", "half-open"])


def assert_opens_nothing(vault, key):
    assert not take_inventory(vault._engine.shards, [key], {}).packs
    for store in rig.folders(vault):
        assert key.id not in (store / MARKER_NAME).read_text()


def second_handle(vault):
    """As another process would have it, with the present key loaded."""
    other = corevault.connect(vault._engine.config.folder)
    other._engine.current_key()
    return other


@with_a_key
def test_afterwards_the_old_key_opens_nothing(vault, data, tmp_path):
    expected, old = fill(vault, "a", "b"), vault._engine.current_key()
    data.delete("b"), expected.pop("b")
    vault.compact()
    with cut_off():
        expected |= {"c": (blob("c"), "old")}
        fill(vault, "c")
    other = second_handle(vault)
    assert not vault.rotate_key().left_behind
    assert_opens_nothing(vault, old)
    assert contents(other) == rig.recovered_contents(vault, tmp_path / "new") == expected
    assert vault.verify().sound


def test_only_a_new_export_opens_the_vault(vault, stores, tmp_path, monkeypatch):
    expected, key_file = fill(vault, "a"), tmp_path / "backup.key"
    key_file.write_text(vault.export_key())
    vault.rotate_key()
    assert stat.S_IMODE(vault._engine.keyring.file.stat().st_mode) == 0o600
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(key_file))
    with pytest.raises(corevault.WrongKey, match="rotated"):
        corevault.recover(tmp_path / "new", stores)
    key_file.write_text(vault.export_key())
    assert rig.recovered_contents(vault, tmp_path / "new") == expected


@with_a_key
def test_the_vault_is_read_and_written_meanwhile(vault):
    expected, other = fill(vault, "a"), second_handle(vault)

    def use():
        assert other.status().rotating
        expected.update(fill(other, "b"))
        assert contents(other) == expected

    with rig.before_commit(use):
        vault.rotate_key()
    assert (contents(vault), vault.status().rotating) == (expected, False)


@with_a_key
@pytest.mark.parametrize("stage", [(committing, "build_pack"), (Shards, "write")], ids=lambda stage: stage[1])
@pytest.mark.parametrize("same_process", [True, False])
def test_a_write_that_a_whole_rotation_overtakes_is_made_again(vault, stage, same_process):
    old, writer = vault._engine.current_key(), vault if same_process else second_handle(vault)
    with meanwhile(*stage, vault.rotate_key):
        expected = fill(writer, "a")
    assert contents(vault) == expected
    assert_opens_nothing(vault, old)


@with_a_key
@pytest.mark.parametrize("on_postgres", [False, True])
def test_compact_erases_what_a_killed_writer_landed_after_rotations(
    make_vault, stores, privacy, on_postgres, request
):
    catalog = request.getfixturevalue("postgres").new_database() if on_postgres else None
    vault = make_vault(stores, privacy=privacy, catalog=catalog)
    expected, old = fill(vault, "a"), vault._engine.current_key()
    with cut_off():
        fill(vault, "late")
    held_up = {path: path.read_bytes() for path in rig.shards_of(vault, rig.pack_rows(vault, "pending")[0])}
    for path in held_up:
        path.unlink()
    vault.rotate_key(), vault.rotate_key()
    foreign = stores[0] / ("ab" * 32)
    for path, shard in {**held_up, foreign: b"another program's"}.items():
        path.write_bytes(shard)
    report = second_handle(vault).compact()
    assert_opens_nothing(vault, old)
    assert (report.erased, report.left_behind, foreign.exists()) == (1, [], True)
    assert contents(vault) == expected


def test_live_shards_stay_when_the_key_file_has_lost_their_key(vault):
    fill(vault, "a")
    before, engine = set(rig.stored_files(vault)), vault._engine
    with meanwhile(rotation, "compact", mock.Mock(side_effect=rig.CutOff)), pytest.raises(rig.CutOff):
        vault.rotate_key()
    assert late_shards.erase(engine, take_inventory(engine.shards, [engine.current_key()], {})) == (0, {})
    assert set(rig.stored_files(vault)) == before


def test_constant_relabelling_does_not_hold_it_up(vault, data, monkeypatch):
    fill(vault, "a")
    write, relabelled = committing.write_and_commit, []

    def relabel_first(engine, pack, records, *rest):
        if any(record for _, record in records):
            relabelled.append(data.relabel("a", len(relabelled)))
        return write(engine, pack, records, *rest)

    monkeypatch.setattr(committing, "write_and_commit", relabel_first)
    vault.rotate_key()
    assert contents(vault) == {"a": (blob("a"), len(relabelled) - 1)}


@with_a_key
def test_it_needs_every_store_and_resumes_with_the_same_key(vault, faults, stores):
    expected, old = fill(vault, "a"), vault._engine.current_key()
    faults.set("dead", stores[0])
    with pytest.raises(corevault.Unavailable, match="needs all 5 stores"):
        vault.rotate_key()
    assert vault._engine.current_key() == old
    faults.clear()
    with (
        meanwhile(rotation, "compact", lambda: faults.set("dead", stores[0])),
        pytest.raises(corevault.Unavailable, match="not finished"),
    ):
        vault.rotate_key()
    new = vault._engine.current_key()
    assert (contents(vault), vault.status().rotating) == (expected, True)
    faults.clear()
    vault.rotate_key()
    assert vault._engine.current_key() == new != old
    assert_opens_nothing(vault, old)


@pytest.mark.parametrize("privacy", ["half-open"])
def test_a_write_needs_its_key_in_as_many_markers_as_it_has_shards(vault, faults, stores, tmp_path):
    faults.set("full", *stores[3:])
    with pytest.raises(corevault.DiskFull):
        vault.rotate_key()
    faults.clear()
    _, other = rig.recover(vault, tmp_path / "new")
    with pytest.raises(corevault.Unavailable, match="out of date"):
        fill(other, "a")
    assert other.repair().sound
    expected = fill(other, "a")
    assert rig.recovered_contents(other, tmp_path / "newer", stores[2:]) == expected
    assert other._engine.current_key().id in read_marker((stores[4] / MARKER_NAME).read_bytes()).shares


def test_keyless_vaults_say_so(make_vault):
    with pytest.raises(corevault.InvalidArgument, match="no key to rotate"):
        make_vault(privacy="open").rotate_key()
    with pytest.raises(corevault.InvalidArgument, match="no key file"):
        make_vault(privacy="half-open").export_key()


def test_a_crashed_and_damaged_write_does_not_outlive_its_key(vault, data):
    with cut_off():
        data.put("a", blob("a", 600_000))
    for shard in rig.shards_of(vault, rig.pack_rows(vault, "pending")[0])[:3]:
        rig.flip(shard)
    old = vault._engine.current_key()
    data.delete("a")
    vault.rotate_key()
    assert_opens_nothing(vault, old)
