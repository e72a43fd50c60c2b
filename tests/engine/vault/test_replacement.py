import shutil

import pytest

import corevault
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.settings import PRIVACY_MODELS
from corevault_engine.vault import replacement
from tests.engine.vault import rig
from tests.engine.vault.rig import blob, contents, fill


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
def test_a_dead_and_a_living_store_are_replaced(vault, stores, tmp_path):
    expected, new = fill(vault, "a") | fill(vault, "b"), [tmp_path / "first", tmp_path / "second"]
    shutil.rmtree(stores[0])
    assert vault.replace_store(stores[0], new[0]).sound
    assert vault.replace_store(stores[1], new[1]).sound
    assert not (stores[1] / MARKER_NAME).exists()
    assert rig.folders(corevault.connect(vault._engine.config.folder)) == [*new, *stores[2:]]
    assert rig.recovered_contents(vault, tmp_path / "new", [*new, stores[2]]) == expected


def test_a_pack_written_meanwhile_reaches_the_new_store(vault, stores, tmp_path):
    other = corevault.connect(vault._engine.config.folder)
    fill(vault, "a")
    with rig.meanwhile(replacement, "survey", lambda: fill(other, "b")):
        assert vault.replace_store(stores[0], tmp_path / "new").sound
    assert len(rig.shard_files(tmp_path / "new")) == 2


def test_running_processes_follow(vault, stores, tmp_path):
    fill(vault, "a")
    reader, writer, mender = (corevault.connect(vault._engine.config.folder) for _ in range(3))
    for store in stores[:3]:
        vault.replace_store(store, tmp_path / f"new-{store.name}")
        shutil.rmtree(store)
    assert reader.dataset(rig.DATASET).download("a") == blob("a")
    assert not writer.dataset(rig.DATASET).put("b", blob(1)).degraded
    assert mender.repair().sound
    assert not any(store.exists() for store in stores[:3])


def test_a_new_name_for_the_same_bucket_loses_nothing(make_vault, minio):
    stores = [minio.new_store() for _ in range(2)]
    vault = make_vault(stores, needed=2)
    expected = fill(vault, "a")
    assert vault.replace_store(stores[0], f"{stores[0]}&region=us-east-1").sound
    assert contents(vault) == expected


def test_refusals_change_nothing(vault, make_vault, faults, stores, tmp_path):
    fill(vault, "a")
    faults.set("full", tmp_path / "full")
    before = rig.stored_files(vault)
    for old, new, error in (
        (tmp_path / "typo", tmp_path / "new", corevault.NotFound),
        (tmp_path / "typo", stores[1], corevault.NotFound),
        (stores[0], stores[1], corevault.InvalidArgument),
        (stores[0], stores[1] / "inside", corevault.InvalidArgument),
        (stores[0], rig.folders(make_vault())[0], corevault.Conflict),
        (stores[0], tmp_path / "full", corevault.DiskFull),
    ):
        with pytest.raises(error):
            vault.replace_store(old, new)
    assert rig.stored_files(corevault.connect(vault._engine.config.folder)) == before


def test_a_frozen_new_store_is_given_up(vault, faults, stores, tmp_path, impatient):
    faults.set("frozen", tmp_path / "new")
    with pytest.raises(corevault.Unavailable, match="no answer"):
        vault.replace_store(stores[0], tmp_path / "new")
