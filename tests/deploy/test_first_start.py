"""The first start, cut off and repeated; and later ones, with volumes missing."""

import shlex
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.deploy.cluster import STORES, Cluster
from tests.samples import encoded, photo

pytestmark = pytest.mark.timeout(600)

STEPS = [
    "corevault_engine.catalog.database.Catalog.create",
    "corevault_engine.vault.creation.save_keys",
    "corevault_engine.vault.creation.put_marker",
    "corevault_engine.vault.config.Config.save",
    "corevault.create",
]


@pytest.fixture(scope="module")
def cluster():
    """Its first start was killed after each step in turn, and it holds one image."""
    with Cluster() as cluster:
        cluster.up("passwords")
        (cluster.volume("catalog") / "unfinished").mkdir()
        (cluster.volume("catalog") / "unfinished" / "PG_VERSION").write_text("18\n")
        cluster.up("catalog", *STORES)
        python, *script = cluster.services["setup"]["command"]
        for step in STEPS:
            code, output = cluster.run(
                "setup", python, str(Path(__file__).with_name("dying.py")), step, *script
            )
            assert code == -signal.SIGKILL, output
        cluster.up("setup")
        (cluster.folder / "a.png").write_bytes(encoded(photo()))
        cluster.corevault("put", str(cluster.folder / "a.png"), "pets", "--exact")
        yield cluster


def secrets_of(cluster):
    files = [cluster.volume(server) / "password" for server in ("catalog", *STORES)]
    files += [*cluster.volume("key").iterdir(), *cluster.volume("config").rglob("*")]
    return {file: file.read_bytes() for file in files if file.is_file() and file.name != ".gitignore"}


def assert_image_is_there(cluster, folder):
    cluster.corevault("get", "pets", str(folder))
    assert (folder / "a.png").read_bytes() == encoded(photo())


@contextmanager
def away(path, folder):
    shutil.move(path, folder / path.name)
    try:
        yield
    finally:
        shutil.move(folder / path.name, path)


def test_a_later_start_changes_nothing_and_does_not_wait_for_a_dead_store(cluster, tmp_path):
    before = secrets_of(cluster)
    cluster.stop("store-5")
    assert cluster.run("passwords") == (0, "")
    code, output = cluster.run("setup")
    assert (code, secrets_of(cluster)) == (0, before)
    assert "token create --scope admin" in output
    assert {file.stat().st_mode & 0o777 for file in before} == {0o600}
    assert_image_is_there(cluster, tmp_path)
    cluster.up("store-5")


def test_a_store_without_its_password_does_not_start(cluster, tmp_path):
    cluster.stop("store-5")
    with away(cluster.volume("store-5") / "password", tmp_path):
        code, output = cluster.run("store-5")
    cluster.up("store-5")
    assert code != 0
    assert "MINIO_ROOT_PASSWORD" in output


@pytest.mark.parametrize(
    ("volume", "name", "message"),
    [("key", "vault.key", "The key cannot be read"), ("config", "vault", "no new one was made")],
)
def test_a_missing_part_is_never_made_anew(cluster, tmp_path, volume, name, message):
    with away(cluster.volume(volume) / name, tmp_path):
        before = secrets_of(cluster)
        code, output = cluster.run("setup")
        assert (code, secrets_of(cluster)) == (1, before)
    assert message in output


def test_a_store_that_lost_its_volume_is_filled_again(cluster):
    cluster.stop("store-3")
    shutil.rmtree(cluster.volume("store-3"))
    assert cluster.run("passwords") == (0, "")
    cluster.up("store-3")
    cluster.corevault("repair")
    cluster.corevault("verify")


def test_the_stores_and_the_key_bring_the_vault_back(cluster, tmp_path):
    backup = cluster.corevault("key", "export")
    cluster.stop("catalog", *STORES)
    for volume in ("catalog", "config", "key"):
        shutil.rmtree(cluster.volume(volume))
    assert cluster.run("passwords") == (0, "")
    cluster.up("catalog", *STORES)

    code, output = cluster.run("setup")
    assert (code, list(cluster.volume("key").iterdir())) == (1, [])

    (cluster.volume("key") / "vault.key").write_text(backup)
    (cluster.volume("key") / "first-start-unfinished").touch()  # even this does not outweigh shards
    before = secrets_of(cluster)
    assert (cluster.run("setup")[0], secrets_of(cluster)) == (1, before)

    advised = shlex.split(output.splitlines()[-1])
    cluster.corevault(*advised[advised.index("recover") :])
    assert cluster.run("setup")[0] == 0
    assert_image_is_there(cluster, tmp_path)
