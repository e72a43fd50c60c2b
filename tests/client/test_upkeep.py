import json
import shutil

import pytest

from corevault_engine.stores.folder import FolderStore
from tests.engine.vault import rig
from tests.servers import free_port


@pytest.fixture
def vault(make_vault, tmp_path, monkeypatch):
    vault = make_vault([tmp_path / f"store-{number}" for number in range(5)])
    rig.fill(vault, "cat.txt", "dog.txt")
    monkeypatch.setenv("COREVAULT_VAULT", str(vault._engine.config.folder))
    return vault


def shards(vault):
    return rig.shards_of(vault, rig.pack_rows(vault)[0])


def test_verify_names_the_store_and_the_images_until_repair(cli, vault):
    assert cli("verify").code == 0
    rig.flip(shards(vault)[1])
    assert cli("verify", "--quick").code == 0
    code, out, err = cli("verify")
    assert code == 4
    assert [line.split()[0] for line in out.splitlines() if "faulty" in line] == [rig.locations(vault)[1]]
    assert "d/dog.txt" in out
    assert "corevault repair" in err
    assert "1 more store can be lost" in cli("status").out

    code, out, _ = cli("repair", "--json")
    assert (code, json.loads(out)["stores"][1]["rebuilt"]) == (0, 1)
    assert cli("verify").code == 0


def test_repair_says_what_to_do_about_lost_images(cli, vault):
    for shard in shards(vault)[:3]:
        shard.unlink()
    code, out, err = cli("repair")
    assert code == 1
    assert "Cannot be read now: 2 images" in out
    assert "put those images again" in err


def test_a_restored_catalog_is_sent_to_recover(cli, vault, tmp_path):
    rig.backup(vault, tmp_path / "restored")
    rig.fill(vault, "later.txt")
    for command, expected in (("verify", 4), ("repair", 1), ("compact", 1)):
        code, _, err = cli(command, "--vault", tmp_path / "restored")
        assert code == expected
        assert "corevault recover" in err


def test_recover_exits_4_when_a_pack_cannot_be_read(cli, vault, tmp_path):
    stores = [argument for store in rig.locations(vault) for argument in ("--store", store)]
    assert cli("recover", tmp_path / "whole", *stores).code == 0
    for shard in shards(vault)[:3]:
        shard.unlink()
    code, out, _ = cli("recover", tmp_path / "lacking", *stores)
    assert code == 4
    assert "cannot be read" in out


def test_compact_says_where_deleted_bytes_remain(cli, vault):
    vault.dataset(rig.DATASET).delete("dog.txt")
    code, out, _ = cli("compact")
    assert code == 0
    assert "Kept for running readers" in out
    shutil.rmtree(rig.folders(vault)[0])
    code, out, _ = cli("compact", "--now")
    assert code == 1
    assert f"Deleted bytes may remain. {rig.locations(vault)[0]} is away" in out
    assert (cli("repair").code, cli("compact", "--now").code) == (0, 0)


def test_rotation_asks_for_a_new_backup(cli, vault):
    old = cli("key", "export").out
    code, _, err = cli("key", "rotate")
    assert code == 0
    assert "make a new backup" in err
    assert cli("key", "export").out == vault._engine.keyring.file.read_text() != old


def test_the_old_store_is_given_up_only_once_the_vault_is_sound(cli, vault, tmp_path):
    first, second = rig.folders(vault)[:2]
    shutil.rmtree(second)
    second.write_text("not a folder")
    code, _, err = cli("store", "replace", first, tmp_path / "new-1")
    assert code == 1
    assert "wipe" not in err
    code, _, err = cli("store", "replace", second, tmp_path / "new-2")
    assert code == 0
    assert "wipe" in err


def test_a_new_disk_in_the_same_place_is_named_twice(cli, vault, monkeypatch):
    store = rig.folders(vault)[0]
    shutil.rmtree(store)
    monkeypatch.setattr(FolderStore, "file_system", lambda _: "a new one")
    code, _, err = cli("repair")
    assert (code, "name that store twice" in err, store.exists()) == (1, True, False)
    code, _, err = cli("store", "replace", store, store)
    assert (code, "wipe" in err, cli("verify").code) == (0, False, 0)


def test_work_on_the_key_needs_the_folder(cli):
    code, _, err = cli("key", "rotate", "--vault", f"http://127.0.0.1:{free_port()}")
    assert code == 2
    assert "folder" in err
