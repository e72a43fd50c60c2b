import json
import os
import tarfile
import tracemalloc
import zipfile

import pytest

from corevault_engine.errors import BadInput, NotFound
from corevault_engine.images.folders import count, walk
from corevault_engine.images.items import Item, Notice, Refusal
from tests.messy import Sample, tar


def fill(folder, files):
    for name, content in files.items():
        Sample(folder).write(name, content if isinstance(content, bytes) else content.encode())
    return folder


def of_type(kind, source):
    return [found for found in walk(source) if isinstance(found, kind)]


def labels(source):
    return {item.name: item.label for item in of_type(Item, source)}


def causes(source):
    return {refusal.name: str(refusal.error) for refusal in of_type(Refusal, source)}


def described(folder, text, label_file="metadata.csv"):
    fill(folder, {"a.png": "", "b.png": "", label_file: text})
    return [(item.label, item.metadata) for item in of_type(Item, folder)]


def test_order_count_and_one_file(tmp_path):
    fill(tmp_path, dict.fromkeys(["z.png", "b/2.png", "b/1.png", "a/x/3.png", ".git/4.png"], ""))
    assert list(labels(tmp_path).items()) == [
        ("z.png", None),
        ("a/x/3.png", "x"),
        ("b/1.png", "b"),
        ("b/2.png", "b"),
    ]
    assert (count(tmp_path), count(tmp_path / "z.png")) == (4, 1)
    assert labels(tmp_path / "b/1.png") == {"1.png": None}
    with pytest.raises(NotFound):
        walk(tmp_path / "missing")


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label,by\na.png,0,Zoë\nb.png,12,\n",
        "\ufeffsep=;\r\nFile Name;LABEL;by;;\r\n;;;;\r\n.\\a.png; 0 ;Zoë;;\r\nB.PNG;12,0\r\n",
        'Pets, 2024\r\rby\t"filename"\tlabel\rZoë\ta.png\t0.0\r\tb.png\t12',
        "file_name,label,by\na.png,0,Zoë\nfile_name,label,by\nb.png,12,\nb.png,12,\n,Total,\n",
    ],
)
def test_spreadsheets_give_the_same_labels(text, tmp_path):
    assert described(tmp_path, text) == [(0, {"by": "Zoë"}), (12, {})]


def test_labels_are_numbers_only_if_all_are(tmp_path):
    assert described(tmp_path, "file_name,label\na.png,7\nb.png,007\n") == [("7", {}), ("007", {})]


def test_a_word_among_numbers_is_reported(tmp_path):
    described(tmp_path, "file_name,label\na.png,7\nb.png,n/a\nc.png,8")
    assert "'n/a' (metadata.csv line 3)" in of_type(Notice, tmp_path)[0].message


def test_json_lines_keep_their_types(tmp_path):
    text = '{"file_name": "a.png", "label": "7", "box": [1, 2], "age": NaN}\n\n'
    text += '{"file_name": "b.png", "label": [1, 2]}'
    right = [("7", {"box": [1, 2], "age": None}), (None, {"label": [1, 2]})]
    assert described(tmp_path, text, "metadata.jsonl") == right


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("metadata.csv", "", "no file_name column"),
        ("metadata.csv", "image,label\na.png,cat", "no file_name column"),
        ("metadata.csv", "file_name,label\na.png,é".encode("cp1252"), "not UTF-8"),
        ("metadata.csv", "file_name,label\na.png,x".encode("utf-16-le"), "UTF-16"),
        ("metadata.csv", "file_name,label\na.png,cat,big", "line 2: there are more cells"),
        ("metadata.csv", 'file_name,label\na.png,"cat\nb.png,dog', "quotes"),
        ("metadata.csv", "file_name,label,Label\n", "two columns named 'label'"),
        ("metadata.csv", "file_name,label\na.png,cat\n./a.png,dog", "lines 2 and 3"),
        ("metadata.jsonl", '{"file_name": "a.png"}\n{', "line 2 is not JSON"),
        ("metadata.jsonl", "[]", "not a JSON object"),
        ("metadata.jsonl", '{"path": "a.png"}', "no file_name key"),
    ],
)
def test_a_label_file_that_makes_no_sense_stops_the_walk_first(name, text, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        next(walk(fill(tmp_path, {"a.png": "", name: text})))


def test_each_split_may_have_its_label_file(tmp_path):
    files = {f"{split}/metadata.csv": f"file_name,label\n1.png,{split}-cat" for split in ("train", "val")}
    fill(tmp_path, files | {"train/1.png": "", "val/1.png": ""})
    found = [(item.label, item.label_file) for item in of_type(Item, tmp_path)]
    assert found == [("train-cat", "train/metadata.csv"), ("val-cat", "val/metadata.csv")]


def test_label_files_that_disagree_refuse_the_image(tmp_path):
    files = {"metadata.csv": "file_name,label\nx/1.png,cat", "x/metadata.csv": "file_name,label\n1.png,dog"}
    assert "'cat' in metadata.csv and 'dog'" in causes(fill(tmp_path, files | {"x/1.png": ""}))["x/1.png"]


def test_a_row_is_not_lent_to_a_file_in_another_case(tmp_path):
    files = {"A.png": b"", "a.png": b"", "metadata.csv": b"file_name,label\na.png,cat"}
    for source in (fill(tmp_path / "folder", files), tar(tmp_path / "a.tar", files)):
        assert labels(source) == {"A.png": None, "a.png": "cat"}


def test_a_file_without_a_row_keeps_a_folder_that_is_a_class(tmp_path):
    fill(tmp_path, {"cat/1.png": "", "cat/2.png": "", "metadata.csv": "file_name,label\ncat/1.png,cat"})
    assert labels(tmp_path) == {"cat/1.png": "cat", "cat/2.png": "cat"}


def test_notices_are_summarised(tmp_path):
    fill(tmp_path, {"metadata.csv": "file_name\n" + "".join(f"{number}.png\n" for number in range(2000))})
    (notice,) = walk(tmp_path)
    assert notice.message.endswith("and 1,997 more.")


def test_memory_does_not_grow_with_the_files(tmp_path):
    rows = "".join(f"{number}.png,{number}\n" for number in range(2000))
    files = {f"{number}.png": b"" for number in range(2000)} | {
        "metadata.csv": f"file_name,label\n{rows}".encode()
    }
    for source in (fill(tmp_path / "folder", files), tar(tmp_path / "a.tar", files)):
        tracemalloc.start()
        total = sum(item.label for item in walk(source))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert total == sum(range(2000))
        assert peak < 250_000


def test_cls_files_label_only_images(tmp_path):
    files = {"1.png": b"", "1.cls": b"4", "paper.cls": b"5", "2.png": b"", "2.cls": b"a\nb"}
    for source in (fill(tmp_path / "folder", files), tar(tmp_path / "a.tar", files)):
        assert labels(source) == {"1.png": 4, "paper.cls": None, "2.png": None, "2.cls": None}


def test_a_vault_inside_the_source_is_skipped(tmp_path):
    config = json.dumps({"vault": "1", "stores": [], "catalog": None})
    fill(tmp_path, {"vault/vault.json": config, "vault/catalog.db": "", "game/vault.json": "{}"})
    assert list(labels(tmp_path)) == ["game/vault.json"]
    assert of_type(Notice, tmp_path) == [Notice("Vaults that were skipped: vault.")]


def test_symlinks_are_followed_but_not_round_and_round(tmp_path):
    source = fill(tmp_path / "source", {f"{number}/1.png": "" for number in range(8)})
    for first in range(8):
        for second in range(8):
            (source / f"{first}/to-{second}").symlink_to(f"../{second}")
    (source / "cat").symlink_to(fill(tmp_path / "elsewhere", {"1.png": ""}))
    (source / "above").symlink_to(tmp_path)
    found = labels(source)
    assert found["cat/1.png"] == "cat"
    assert 9 <= len(found) < 100
    assert not any(name.startswith("above") for name in found)


def test_names_that_are_not_text_are_refused(tmp_path):
    fill(tmp_path, {os.fsdecode(b"\xff.png"): "", "line\nbreak/1.png": ""})
    assert list(causes(tmp_path)) == ["\\udcff.png", "line\\nbreak"]


def test_a_pipe_named_as_a_label_file_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "metadata.csv")
    with pytest.raises(BadInput, match="not a plain file"):
        list(walk(tmp_path))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"])
def test_a_cut_tar_is_never_taken_for_a_whole_one(name, tmp_path):
    path = tar(tmp_path / name, {f"{number}.png": os.urandom(512) for number in range(4)})
    assert len(labels(path)) == 4
    whole = path.read_bytes()
    for length in (0, 100, 1024, 1100, 2048):
        path.write_bytes(whole[:length])
        with pytest.raises(BadInput, match="truncated"):
            next(walk(path))


def test_a_damaged_shard_does_not_cost_the_others(tmp_path):
    tar(tmp_path / "1.tar", {"1.png": b""})
    fill(tmp_path, {"0.tar": "no archive"})
    assert (list(causes(tmp_path)), list(labels(tmp_path)), count(tmp_path)) == (
        ["0.tar"],
        ["1.tar/1.png"],
        None,
    )


def test_an_archive_beside_images_is_an_attachment(tmp_path):
    tar(fill(tmp_path, {"1.png": ""}) / "copy.tar", {"1.png": b""})
    assert list(labels(tmp_path)) == ["1.png", "copy.tar"]
    assert "copy.tar" in of_type(Notice, tmp_path)[0].message


def test_links_and_repeated_names_in_a_tar(tmp_path):
    folder = fill(tmp_path / "folder", {"cat/1.png": "one"})
    (folder / "hard.png").hardlink_to(folder / "cat/1.png")
    (folder / "cat/soft.png").symlink_to("1.png")
    (folder / "out.png").symlink_to("../outside.png")
    with tarfile.open(tmp_path / "links", "w:gz") as archive:
        archive.add(folder, ".")
    contents = {item.name: item.source for item in of_type(Item, tmp_path / "links")}
    assert contents == dict.fromkeys(["cat/1.png", "cat/soft.png", "hard.png"], b"one")
    assert list(causes(tmp_path / "links")) == ["out.png"]
    twice = tar(tmp_path / "twice.tar", [("1.png", b"one"), ("1.png", b"two")])
    assert "same name" in causes(twice)["1.png"]


def test_zips_from_other_systems_and_a_damaged_member(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("dog\\1.png", b"sound")
        archive.writestr("XX/2.png", b"sound")
        archive.writestr("3.png", b"before")
    path.write_bytes(path.read_bytes().replace(b"XX/", "é/".encode()).replace(b"before", b"after!"))
    assert labels(path) == {"dog/1.png": "dog", "é/2.png": "é"}
    assert "CRC" in causes(path)["3.png"]
    assert count(path) == 3
