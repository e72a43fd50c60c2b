"""Each page's `sh` and `python` blocks run, in order, and leave what the page says."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import corevault
from tests.client.test_ray import run_isolated
from tests.docs.manual import PAGES, RUN, blocks
from tests.docs.reader import PHOTOS
from tests.samples import decoded, photo, psnr, write_folder

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def assert_close(path, original):
    assert psnr(original, decoded(Path(path).read_bytes())) >= 40


def keys(lines):
    return [list(json.loads(line)) for line in lines.splitlines()]


def test_every_page_with_an_example_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    assert [page for page in PAGES if blocks(page, *RUN) and f'follow("{page}"' not in tests] == []


def test_readme(reader):
    reader.follow("README.md")
    assert_close("restored/cat/1.png", PHOTOS["cat/1.png"])
    assert_close("back.png", photo())
    assert reader.names["images"].shape == (len(PHOTOS), 3, 224, 224)


def test_cli(reader, minio):
    reader.places |= {
        "https://minio.example/shards?profile=office": f"{minio.url}/office?profile={minio.profile}",
        "https://s3.eu-west-1.amazonaws.com": minio.url,
    }
    reader.variables |= {"AWS_ACCESS_KEY_ID": minio.user, "AWS_SECRET_ACCESS_KEY": minio.password}
    reader.make_vault()
    shutil.make_archive("photos", "tar", "photos")
    reader.follow("cli.md")
    for path, name in (("out/val/dog/2.png", "val/dog/2.png"), ("split/train/cat/1.png", "train/cat/1.png")):
        assert_close(path, PHOTOS[name])
    assert_close("one.png", PHOTOS["cat/1.png"])
    with corevault.connect("vault") as vault:
        assert vault.dataset("originals").download("cat/1.png") == Path("photos/cat/1.png").read_bytes()
        assert 34 <= vault.dataset("drafts").info("photo.png").psnr < 40

    reader.type("corevault put photos pets --vault spread")
    shutil.rmtree("mnt/a")
    reader.type("corevault get pets from-buckets --vault spread")
    assert_close("from-buckets/cat/1.png", PHOTOS["cat/1.png"])


def test_sdk(reader):
    reader.follow("sdk.md")
    assert psnr(photo(), reader.names["pixels"]) >= 40


def test_rest(reader):
    reader.make_vault()
    reader.places["corevault serve"] = "corevault serve --access-log access.jsonl"
    reader.follow("rest.md")
    assert_close("back.png", photo())
    with corevault.connect("vault") as vault:
        assert vault.dataset("pets").info("cat/tom.png").label == "cat"
        assert {"back.png", "photo.png"} <= set(vault.dataset("pets"))
    (shown,) = blocks("rest.md", "json")
    assert keys(shown.text)[0] == keys(Path("access.jsonl").read_text())[0]


def test_images(reader, make_vault):
    (table,) = blocks("images.md", "csv")
    pets = make_vault().dataset("pets")
    pets.put_folder(write_folder(Path("in"), {"metadata.csv": table.text, "images/1.jpg": photo()}))
    info = pets.info("images/1.jpg")
    assert (info.label, info.metadata) == ("cat", {"photographer": "unknown"})


def test_operations(reader):
    reader.make_vault(" ".join(f"--store /mnt/{disk}/shards" for disk in "abcde"))

    def wipe(disk):
        for file in Path("mnt", disk, "shards").iterdir():
            file.unlink()

    mishaps = {
        "was wiped": lambda: wipe("a"),
        "a new disk": lambda: wipe("b"),
        "gone for good": lambda: shutil.rmtree("mnt/e"),
        "corevault recover": lambda: shutil.rmtree("vault"),
    }
    reader.follow("operations.md", before=mishaps)
    assert Path("backup.key").read_text() != Path("new-backup.key").read_text()
    assert Path("new-backup.key").stat().st_mode & 0o077 == 0
    with corevault.connect("recovered") as vault:
        assert vault.verify().sound
        assert set(vault.dataset("pets")) == set(PHOTOS) - {"cat/1.png", "cat/2.png"}


def test_training(reader, capsys):
    reader.make_vault()
    write_folder(Path("masks"), {name: np.eye(*PHOTOS[name].shape[:2], dtype=np.uint8) for name in PHOTOS})
    write_folder(Path("cifar10"), {f"{n % 2}/{n}.png": photo(n, 32, 32) for n in range(10)})
    reader.follow("training.md")
    assert reader.names["mask"].shape == (512, 512)
    assert list(reader.names["loader"]) == []  # it was saved after the epoch's last batch
    assert "\nvault: " in capsys.readouterr().out


def test_inference(reader, small_model):
    reader.make_vault()
    reader.follow("inference.md")
    assert reader.names["prediction"].label == "dog"
    (shown,), answer = blocks("inference.md", "json"), keys(list(reader.printed.values())[-1])
    assert keys(shown.text) == [answer[0], answer[1], answer[-1]]


def test_ray():
    run_isolated("tests/docs/on_ray.py")


def test_audit(reader):
    reader.make_vault()
    reader.follow("audit.md")
    assert "<svg" in Path("audit.html").read_text()
    assert reader.names["report"].reasons


def test_robustness(reader):
    reader.make_vault()
    shutil.copytree("photos", "inbox")
    write_folder(Path("trusted"), {f"{n}.png": photo(n, 64, 64) for n in range(99)})
    reader.follow("robustness.md")
    with corevault.connect("vault") as vault:
        assert vault.dataset("uploads").info("cat/1.png").score is not None


def test_compare(reader, small_model):
    for folder in ("train", "val"):
        shutil.rmtree(Path("photos", folder))
    reader.follow("compare.md")
    assert decoded(Path("photos.png").read_bytes()).std() > 0


def test_codec(reader):
    reader.follow("codec.md")
    assert psnr(photo(), reader.names["pixels"]) >= 40


def test_tensor(reader):
    reader.follow("tensor.md")
    assert reader.names["packed"].to_tensor().shape == reader.names["field"].shape
