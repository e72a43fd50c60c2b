import csv
import errno
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corevault_engine.errors import BadInput, Conflict, DiskFull
from corevault_engine.images.destination import Destination, LabelFiles
from corevault_engine.images.folders import walk
from corevault_engine.images.items import Item
from tests import messy


def export(folder, items):
    destination = Destination(folder, force=False)
    label_files = LabelFiles(destination)
    for item in items:
        destination.write(item.name, b"")
        label_files.add(item.name, item.label, item.metadata, item.label_file)
    return label_files.close()


def described(found):
    return {item.name: (item.label, item.metadata) for item in found if isinstance(item, Item)}


def test_only_force_replaces_a_differing_file(tmp_path):
    destination = Destination(tmp_path / "new", force=False)
    assert [destination.write("a/b.png", b"one") for _ in range(2)] == [True, False]
    with pytest.raises(Conflict, match="--force"):
        destination.write("a/b.png", b"two")
    assert Destination(tmp_path / "new", force=True).write("a/b.png", b"two")
    assert [path.read_bytes() for path in (tmp_path / "new/a").iterdir()] == [b"two"]


def test_of_threads_that_write_one_name_one_wins(tmp_path):
    destination = Destination(tmp_path, force=False)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: destination.write("a/b/c", b"same"), range(64))) == 1


def test_nothing_is_written_outside(tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir()
    outside.mkdir()
    (outside / "file").write_bytes(b"mine")
    (inside / "folder").symlink_to(outside)
    (inside / "file").symlink_to(outside / "file")
    destination = Destination(inside, force=True)
    for name in ("../outside/x", f"{outside}/x", "folder/x", "folder/deeper/x"):
        with pytest.raises(BadInput):
            destination.write(name, b"theirs")
    assert destination.write("file", b"theirs")
    assert [path.read_bytes() for path in outside.iterdir()] == [b"mine"]


@pytest.mark.parametrize("name", ["folder", "folder/file/below", "x" * 300, "x" * 300 + "/y"])
def test_names_that_cannot_be_held(name, tmp_path):
    destination = Destination(tmp_path, force=True)
    destination.write("folder/file", b"")
    with pytest.raises(BadInput, match="cannot be written"):
        destination.write(name, b"")


def failing(code):
    def fail(*_):
        raise OSError(code, "")

    return fail


def test_a_full_disk_and_one_without_hard_links(tmp_path, monkeypatch):
    destination = Destination(tmp_path, force=False)
    monkeypatch.setattr(Path, "hardlink_to", failing(errno.ENOSPC))
    with pytest.raises(DiskFull):
        destination.write("a", b"data")
    assert list(tmp_path.iterdir()) == []
    monkeypatch.setattr(Path, "hardlink_to", failing(errno.EPERM))
    assert destination.write("a", b"data")
    assert (tmp_path / "a").read_bytes() == b"data"


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("splits", []),
        ("spreadsheet", ["metadata.csv"]),
        ("tar_archive", ["metadata.jsonl"]),
        ("webdataset", ["metadata.csv"]),
    ],
)
def test_label_files_are_written_where_they_were_or_are_needed(kind, written, tmp_path):
    (tmp_path / "in").mkdir()
    items = [item for item in walk(messy.SAMPLES[kind](tmp_path / "in").source) if isinstance(item, Item)]
    assert export(tmp_path / "out", items) == written
    assert described(walk(tmp_path / "out")) == described(items)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    metadata = {"@key": "-2+3", "number": "-1.5", "split": "a;=1"}
    items = [Item("val/=a.png", b"", "=1+1", metadata, "val/metadata.csv")]
    assert export(tmp_path, items) == ["val/metadata.csv"]
    text = (tmp_path / "val/metadata.csv").read_text()
    assert list(csv.reader(text.splitlines())) == [
        ["file_name", "label", "'@key", "number", "split"],
        ["./=a.png", "'=1+1", "'-2+3", "-1.5", "a;=1"],
    ]
    assert '"a;=1"' in text
    assert described(walk(tmp_path)) == described(items)


TEXT = st.sampled_from(["label", "File Name", "__metadata__", "7", "7.0", "cat", "'=", "\ufeff"]) | st.text(
    "a7 '=-,;\"\r\n\\é", max_size=3
)
NAMES = st.sampled_from(
    ["a.png", "A.png", "cat/1.png", "cat/2.png", "7/1.png", " =.png", "cat\\1.png", "cat/ b "]
)
DESCRIPTIONS = st.tuples(
    st.none() | st.integers(-9, 10**20) | TEXT,
    st.dictionaries(TEXT, TEXT, max_size=2) | st.dictionaries(TEXT, st.none() | st.lists(TEXT), max_size=2),
    st.sampled_from([None, "metadata.csv", "metadata.jsonl", "cat/metadata.csv"]),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.dictionaries(NAMES, DESCRIPTIONS, max_size=3))
def test_putting_an_export_again_gives_the_same_labels_and_metadata(descriptions):
    items = [Item(name, b"", *description) for name, description in descriptions.items()]
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder), items)
        assert described(walk(Path(folder))) == described(items)
