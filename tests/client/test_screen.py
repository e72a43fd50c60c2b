import json
import shutil

import numpy as np
import pytest
import typer
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from corevault.cli.screen import screen
from corevault.robustness import THRESHOLD, score
from corevault_engine.errors import InvalidArgument, NotFound
from tests.engine.robustness.samples import perturbed

PHOTO = data.chelsea()
app = typer.Typer()
app.command()(screen)


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def verdicts(result):
    return {image["name"]: image["verdict"] for image in json.loads(result.stdout)["images"]}


@pytest.fixture
def inbox(tmp_path):
    folder = tmp_path / "inbox"
    (folder / "cats").mkdir(parents=True)
    Image.fromarray(PHOTO).save(folder / "cats/honest.png")
    Image.fromarray(perturbed(PHOTO)).save(folder / "cats/attacked.png")
    Image.fromarray(PHOTO[:32, :32]).save(folder / "tiny.png")
    (folder / "notes.txt").write_text("no image")
    return folder


@pytest.fixture
def clean(tmp_path):
    folder = tmp_path / "clean"
    folder.mkdir()
    for index in range(19):
        Image.fromarray(PHOTO[index * 10 :, index * 10 :][:96, :96]).save(folder / f"{index}.png")
    return folder


def test_prints_a_line_for_each_image_and_changes_nothing(inbox):
    before = {path: path.read_bytes() for path in inbox.rglob("*.*")}
    result = run(inbox)
    assert result.exit_code == 0
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["unjudged", "nan", "tiny.png"],
        ["flagged", f"{score(perturbed(PHOTO)):.3f}", "cats/attacked.png"],
        ["passed", f"{score(PHOTO):.3f}", "cats/honest.png"],
    ]
    assert "1 of 3 images flagged" in result.stderr
    assert "1 too small" in result.stderr
    assert {path: path.read_bytes() for path in inbox.rglob("*.*")} == before


def test_json_has_null_for_no_score(inbox):
    assert json.loads(run(inbox / "tiny.png", "--json").stdout) == {
        "threshold": THRESHOLD,
        "images": [{"name": "tiny.png", "score": None, "verdict": "unjudged"}],
        "refused": [],
    }


def test_reads_an_archive(inbox, tmp_path):
    archive = shutil.make_archive(tmp_path / "packed", "zip", inbox)
    assert verdicts(run(archive, "--json")) == verdicts(run(inbox, "--json"))


def test_alpha_and_16_bits_do_not_hide_an_attack(tmp_path):
    alpha = np.broadcast_to(np.arange(PHOTO.shape[1]).astype(np.uint8), PHOTO.shape[:2])
    Image.fromarray(np.dstack([perturbed(PHOTO), alpha])).save(tmp_path / "alpha.png")
    Image.fromarray(perturbed(data.camera()).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert verdicts(run(tmp_path, "--json")) == {"alpha.png": "flagged", "deep.png": "flagged"}


def test_a_damaged_file_is_named_and_the_rest_are_screened(inbox):
    (inbox / "cut.png").write_bytes((inbox / "cats/honest.png").read_bytes()[:5000])
    result = run(inbox, "--json")
    assert result.exit_code == 3
    assert [file["name"] for file in json.loads(result.stdout)["refused"]] == [str(inbox / "cut.png")]
    assert len(verdicts(result)) == 3
    assert "cut.png" in result.stderr


def test_calibrates_to_the_rate_asked_for(clean, inbox):
    threshold = run("--clean", clean, "--false-positive-rate", 0.2).stdout.strip()
    flagged = [*verdicts(run(clean, "--threshold", threshold, "--json")).values()].count("flagged")
    assert flagged == 3  # with the threshold's own image, 4 of a new image's 20 places
    together = run(inbox, "--clean", clean, "--false-positive-rate", 0.2, "--json")
    assert json.loads(together.stdout)["threshold"] == float(threshold) != THRESHOLD
    assert verdicts(together)["cats/attacked.png"] == "flagged"


def test_too_few_clean_images_cannot_vouch_for_a_rate(clean):
    with pytest.raises(InvalidArgument, match=r"needs 99 .* there are 19"):
        run("--clean", clean)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        ". --false-positive-rate 0.1",
        ". --clean . --threshold 1",
        ". --threshold nan",
        "--clean . --false-positive-rate 0",
        "--clean . --false-positive-rate 5",
    ],
)
def test_refuses_options_that_make_no_sense(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidArgument):
        run(*arguments.split())


def test_a_missing_or_empty_folder_is_not_a_pass(tmp_path):
    with pytest.raises(NotFound, match="no images"):
        run(tmp_path)
    with pytest.raises(NotFound, match="missing"):
        run(tmp_path / "missing", "--clean", tmp_path)
