import errno
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from corevault_engine.vault import packing
from tests.samples import decoded, encoded, photo, psnr, write_folder


@pytest.fixture
def home(tmp_path, monkeypatch, cli):
    """A vault in the working folder, with `photos` beside it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.setenv("COREVAULT_VAULT", "vault")
    assert cli("init", "vault").code == 0
    files = {
        "cat/1.jpg": encoded(photo(0), "JPEG", quality=100),
        "cat/2.png": photo(1),
        "dog/3.png": photo(2),
    }
    write_folder(tmp_path / "photos", files | {"dog/mask.png": np.eye(40, dtype=np.uint8)})
    return tmp_path


@pytest.fixture(params=["folder", "url"])
def either(request, home, monkeypatch):
    """The same, by its folder or by its URL."""
    if request.param == "url":
        import corevault

        served = request.getfixturevalue("serve")(corevault.connect("vault"))
        monkeypatch.setenv("COREVAULT_VAULT", served.url)
        monkeypatch.setenv("COREVAULT_TOKEN", served.token)
    return home


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_put_ls_get_rm(either, cli):
    put = cli("put", "photos", "pets")
    assert (put.code, put.err) == (0, "")
    assert "3 as cores, 1 exact; 0 skipped, 0 refused" in put.out
    assert "Lowest PSNR: 40." in put.out
    assert json.loads(cli("put", "photos", "pets", "--json").out)["skipped"] == 4

    assert cli("ls").out.splitlines()[1].split()[:2] == ["pets", "4"]
    assert cli("ls", "pets/dog").out == "dog/3.png\ndog/mask.png\n"
    assert cli("ls", "-l", "pets/dog/m").out.split("\t")[1:3] == ["exact", "40×40"]
    assert json.loads(cli("ls", "pets/cat/2", "--json").out)["label"] == "cat"

    got = cli("get", "pets", "out")
    assert (got.code, "Added .png to 1 name" in got.out) == (0, True)
    assert (
        psnr(decoded(Path("photos/cat/1.jpg").read_bytes()), decoded(Path("out/cat/1.jpg.png").read_bytes()))
        >= 40
    )
    assert Path("out/dog/mask.png").read_bytes() == Path("photos/dog/mask.png").read_bytes()
    assert len([path for path in Path("out").rglob("*") if path.is_file()]) == 4

    assert cli("rm", "pets/cat/1.jpg", "pets/none").code == 3
    assert cli("rm", "pets/none").code == 1
    assert cli("rm", "pets").code == 2
    assert cli("rm", "pets/cat", "--all").code == 2
    assert "Deleted 3 files" in cli("rm", "pets", "--all").out
    assert cli("ls", "pets").code == 1
    assert cli("compact", "--now").code == cli("verify").code == cli("repair").code == cli("status").code == 0


def test_get_one_image_or_one_folder(either, cli):
    cli("put", "photos", "pets")
    for arguments in (("pets/cat/1.jpg", "one.webp"), ("pets/cat/2.png", "some"), ("pets/dog", "dogs")):
        assert cli("get", *arguments).code == 0
    assert cli("get", "pets/cat", "kept", "--keep-names").code == 0
    formats = {name: Image.open(name).format for name in ("one.webp", "some/cat/2.png", "kept/cat/1.jpg")}
    assert list(formats.values()) == ["WEBP", "PNG", "JPEG"]
    assert sorted(path.name for path in Path("dogs").rglob("*")) == ["3.png", "dog", "mask.png"]
    assert cli("get", "pets/do", "none").code == 1


def test_get_replaces_a_differing_file_only_with_force(home, cli):
    cli("put", "photos", "pets")
    mine = write_folder(home / "out", {"dog/3.png": "mine"}) / "dog/3.png"
    refused = cli("get", "pets", "out")
    assert (refused.code, mine.read_text()) == (3, "mine")
    assert "dog/3.png" in refused.err
    assert "Wrote 1 file to out; 3 there already" in cli("get", "pets", "out", "--force").out
    assert psnr(photo(2), decoded(mine.read_bytes())) >= 40


def test_the_label_file_is_written_back(either, cli):
    Path("photos/metadata.csv").write_text("file_name,label,owner\ncat/1.jpg,7,=1+1\ncat/2.png,8,b\n")
    assert cli("put", "photos", "pets").code == 0
    cli("get", "pets/cat", "out")
    rows = Path("out/cat/metadata.csv").read_text("utf-8-sig").splitlines()
    assert rows == ["file_name,label,owner", "1.jpg.png,7,'=1+1", "2.png,8,b"]


def test_options_of_put(either, cli):
    cli("put", "photos", "pets", "--psnr", "46", "--format", "ht", "--exact-glob", "dog/*", "--screen")
    infos = [json.loads(line) for line in cli("ls", "pets", "--json").out.splitlines()]
    assert [info["format"] for info in infos] == ["ht", "ht", "png", "png"]
    assert min(info["psnr"] for info in infos[:2]) >= 46
    assert (
        cli("ls", "pets/cat", "--max-score", infos[0]["score"], "--min-score", infos[0]["score"]).out
        == "cat/1.jpg\n"
    )
    for wrong in (("--psnr", "5"), ("--psnr", "40", "--exact"), ("--format", "cp")):
        assert cli("put", "photos", "pets", *wrong).code == 2
    assert cli("put", "nowhere", "pets").code == 1


def test_a_broken_file_is_refused_by_name_and_the_rest_stored(either, cli):
    Path("photos/cat/cut.png").write_bytes(encoded(photo())[:300])
    Path("photos/cat/\x1b[31m.png").write_bytes(encoded(photo()))
    put = cli("put", "photos", "pets")
    assert (put.code, "3 as cores, 1 exact; 0 skipped, 2 refused" in put.out) == (3, True)
    assert "Refused cat/cut.png: " in put.err
    assert "\x1b" not in put.err


def test_a_put_that_was_cut_off_resumes(home, cli, monkeypatch):
    from corevault_engine.vault import committing

    monkeypatch.setattr(packing, "MAX_ENTRIES", 2)
    write, packs = committing.write_and_commit, []

    def die_at_the_second_pack(*arguments):
        packs.append(None)
        return sys.exit(9) if len(packs) == 2 else write(*arguments)

    monkeypatch.setattr(committing, "write_and_commit", die_at_the_second_pack)
    assert cli("put", "photos", "pets").code == 9
    assert "1 as cores, 1 exact; 2 skipped, 0 refused" in cli("put", "photos", "pets").out


def test_init_says_where_the_key_is_and_keeps_things_private(tmp_path, cli):
    made = cli("init", tmp_path / "vault")
    [key] = [line.split()[-1] for line in made.out.splitlines() if line.startswith("The key is ")]
    assert Path(key).is_relative_to(os.environ["XDG_CONFIG_HOME"])
    assert (mode(key), mode(tmp_path / "vault")) == (0o600, 0o700)
    assert (tmp_path / "vault/.gitignore").read_text() == "*\n"
    for out in (made.out, cli("--vault", tmp_path / "vault", "status").out):
        assert "5 stores share one disk" in out


def test_init_overwrites_nothing(home, cli, monkeypatch):
    def everything():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    before, others = everything(), ("--store", "b", "--store", "c")
    assert "already a vault" in cli("init", "vault").err
    assert "not an empty folder" in cli("init", "photos").err
    assert "already a key" in cli("init", "second").err
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(home / "second.key"))
    assert "already a vault's store" in cli("init", "second", *others, "--store", "vault/stores/1").err
    for store in ("b", "b/inner", ".", "s3:http://user:hunter2@127.0.0.1/bucket", "s3://bucket"):
        refused = cli("init", "second", *others, "--store", store)
        assert (refused.code, "hunter2" in refused.err) == (2, False)
    assert cli("init", "second", *others).code == cli("init", "second", "--needed", "0").code == 2
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(home / "second/key"))
    assert "inside the vault folder" in cli("init", "second").err
    assert everything() == before
    assert not Path("second").exists()


def test_a_wrong_or_missing_key(home, cli):
    cli("put", "photos", "pets")
    right = Path("key").read_text()
    fields = json.loads(right)
    for content, cause in (
        (json.dumps(fields | {"keys": ["00" * 32]}), "does not open this vault"),
        (json.dumps(fields | {"vault": "0" * 32}), "key of another vault"),
        ("hello", "not a corevault key"),
        (None, "key cannot be read"),
    ):
        Path("key").write_text(content) if content else Path("key").unlink()
        for command in (("get", "pets", "out"), ("put", "photos", "more"), ("status",)):
            failed = cli(*command)
            assert (failed.code, cause in failed.err) == (1, True)
    Path("key").write_text(right)
    assert cli("get", "pets", "out").code == 0


def test_missing_stores(home, cli):
    cli("put", "photos", "pets")
    shutil.rmtree("vault/stores/1")
    put = cli("put", "photos", "more")
    assert (put.code, "`corevault repair`" in put.err) == (0, True)
    assert "Degraded: 1 pack" in cli("status").out

    shutil.rmtree("vault/stores/2")
    Path("vault/stores/2").mkdir()
    put = cli("put", "photos", "third")
    assert (put.code, "Only 3 of 5 stores took the write" in put.err) == (1, True)
    assert not any(Path("vault/stores/2").iterdir())
    assert cli("get", "pets", "out").code == 0

    shutil.rmtree("vault/stores/3")
    get = cli("get", "pets", "out")
    assert (get.code, get.err.count("no such folder"), get.err.count("no marker")) == (1, 2, 1)


def test_a_full_disk(home, cli, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        failed = cli("put", "photos", "pets")
    assert (failed.code, failed.err.count("the disk is full")) == (1, 5)
    assert not list(Path("vault").rglob("*.partial"))
    assert "3 as cores" in cli("put", "photos", "pets").out


def test_a_full_standard_output(home):
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run(
            [sys.executable, "-m", "corevault", "status"], stdout=full, stderr=subprocess.PIPE
        )
    assert (ran.returncode, ran.stderr.splitlines()[-1]) == (1, b"The output: No space left on device.")


def test_no_vault(cli, tmp_path):
    for command in (("ls",), ("serve",), ("serve", "--vault", tmp_path)):
        failed = cli(*command)
        assert (failed.code > 0, "corevault init" in failed.err) == (True, True)


@pytest.mark.parametrize(
    ("command", "code", "advice"),
    [
        ("ls pets/nope", 1, "starts with 'nope'"),
        ("put photos pets/x.png", 2, "a dataset alone"),
        ("status --vault 127.0.0.1:8000", 1, "http://"),
        ("init second --store s3://bucket", 2, "s3:http[s]://host"),
    ],
)
def test_a_likely_slip_is_named(home, cli, command, code, advice):
    assert cli("put", "photos", "pets/").code == 0
    ran = cli(*command.split())
    assert (ran.code, ran.out) == (code, "")
    assert advice in ran.err


def test_tokens(either, cli):
    made = cli("token", "create", "--scope", "read", "write", "--dataset", "pets", "--expires", "2h")
    assert (made.out.startswith("cv_"), len(made.out.split())) == (True, 1)
    listed = json.loads(cli("token", "list", "--json").out.splitlines()[-1])
    assert (listed["scopes"], listed["datasets"]) == (["write", "read"], ["pets"])
    assert listed["expires"] - listed["created"] == pytest.approx(7200)
    assert cli("token", "revoke", listed["id"]).code == 0
    assert cli("token", "list").out.splitlines()[-1].endswith("revoked")
    assert cli("token", "create", "--scope", "read", "--expires", "soon").code == 2
    assert all(made.out.strip().encode() not in path.read_bytes() for path in Path("vault").glob("catalog*"))


def test_the_demo(home, cli):
    ran = cli("demo", "photos")
    assert (ran.code, "All 4 came back; the lowest PSNR is 40.0" in ran.out) == (0, True)
    assert "Verdict: " in ran.out
    assert ran.out.splitlines()[-5].split()[:3] == ["image", "best", "class"]
    assert Image.open("corevault-demo.png").size == (1152, 1236)


def test_importing_and_help_load_nothing_heavy():
    script = """
import sys
from corevault.cli.main import app
app(["--help"], standalone_mode=False)
print(*sys.modules)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "corevault.cli.put" in loaded
    assert not {"numba", "scipy", "tensorly", "torch", "fastapi", "numpy", "sqlalchemy"} & set(loaded)
