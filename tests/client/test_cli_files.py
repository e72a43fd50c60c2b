"""`put` and `get` among awkward sources and destinations."""

import errno
import json
from pathlib import Path

import pytest

import corevault
from corevault_engine.images import folders
from tests import messy

ROWS = {"train/1.png": "cat", "train/2.png": "dog", "val/3.png": "cat"}


@pytest.fixture
def pets(tmp_path, monkeypatch, make_vault, cli):
    """A dataset with one label file above its two splits."""
    vault = make_vault()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COREVAULT_VAULT", vault._backend.location)
    source = messy.Sample(tmp_path / "source")
    for number, name in enumerate(ROWS):
        source.write(name, messy.saved(messy.swatch(number)))
    source.write("metadata.csv", "\n".join(["file_name,label", *map(",".join, ROWS.items())]).encode())
    assert cli("put", "source", "pets").code == 0
    return vault.dataset("pets")


def labels_in(folder):
    return {item.name: item.label for item in folders.walk(Path(folder))}


def refused_by(ran):
    return [found["name"] for found in json.loads(ran.out)["refused"]]


def test_splits_can_share_a_destination(pets, cli):
    assert [cli("get", f"pets/{split}", "out").code for split in ("train", "val")] == [0, 0]
    assert labels_in("out") == ROWS
    assert cli("get", "pets", "out").code == 0
    assert labels_in("out") == ROWS


def test_single_images_can_share_a_destination(pets, cli):
    assert [cli("get", f"pets/{name}", "out").code for name in ROWS] == [0, 0, 0]
    assert labels_in("out").keys() == ROWS.keys()


def test_an_edited_image_is_refused_alone(pets, cli):
    cli("get", "pets", "out")
    Path("out/train/1.png").write_bytes(b"edited")
    assert refused_by(cli("get", "pets", "out", "--json")) == ["train/1.png"]


def test_a_refused_label_file_does_not_hold_back_the_others(pets, cli):
    cli("get", "pets/train", "splits")
    cli("get", "pets/val", "splits")
    cli("put", "splits", "again")
    messy.Sample(Path("out")).write("train/metadata.csv", b"mine")
    assert refused_by(cli("get", "again", "out", "--json")) == ["train/metadata.csv"]
    assert labels_in("out/val") == {"3.png": "cat"}


def test_labels_never_replace_an_attachment(pets, cli):
    pets.put("metadata.csv", b"mine")
    assert refused_by(cli("get", "pets", "out", "--force", "--json")) == ["metadata.csv"]
    assert Path("out/metadata.csv").read_bytes() == b"mine"


@pytest.mark.parametrize("arguments", [("put", "", "pets"), ("get", "pets", "")])
def test_an_unset_variable_is_not_the_working_folder(pets, cli, arguments):
    ran = cli(*arguments)
    assert (ran.code, ran.out) == (2, "")
    assert "is empty" in ran.err


@pytest.mark.parametrize(
    "arguments",
    [("put", "shut/in", "pets"), ("get", "pets", "shut/out"), ("get", "pets/val/3.png", "shut/3.png")],
)
def test_a_folder_that_may_not_be_entered(pets, cli, monkeypatch, arguments):
    stat = Path.stat

    def guarded(path, **options):  # a real mode would not stop root
        if "shut" in path.parts:
            raise PermissionError(errno.EACCES, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", guarded)
    ran = cli(*arguments)
    assert ran.code == 1
    assert "shut" in ran.err
    assert "Permission denied" in ran.err


def test_a_file_name_that_is_too_long(pets, cli):
    ran = cli("get", "pets/val/3.png", "x" * 300 + ".png")
    assert ran.code == 1
    assert "too long" in ran.err


def test_a_source_with_nothing_to_store_is_named(pets, cli):
    messy.Sample(Path("hollow")).write(".hidden/1.png", messy.saved(messy.swatch()))
    assert "no files in hollow" in cli("put", "hollow", "pets").err
    assert cli("put", "source", "pets").err == ""


def test_an_interrupted_put_says_how_to_go_on(pets, cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(corevault.PutReport, "add", interrupt)
    ran = cli("put", "source", "again")
    assert ran.code == 130
    assert "the same command stores the rest" in ran.err
