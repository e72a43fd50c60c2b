import json
import subprocess
import sys

import pytest
import torch
import typer
from PIL import Image
from typer.testing import CliRunner

from corevault.cli.compare import compare
from corevault_engine.comparison import methods
from corevault_engine.errors import Conflict, InvalidArgument, NotFound
from tests.engine.comparison.samples import photograph, write


def run(*arguments):
    app = typer.Typer()
    app.command()(compare)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def photos(tmp_path):
    """The cat is reddest, so its true class is 0; one of the three is labelled 2."""
    return write(
        tmp_path / "photos", {"0/a.png": photograph(0), "0/b.png": photograph(1), "2/c.png": photograph(2)}
    )


def test_the_table_has_every_method_and_cp_apart(photos, monkeypatch):
    monkeypatch.setattr(methods, "CP_IMAGES", 2)
    result = run(photos)
    assert result.exit_code == 0
    whole, subset = result.stdout.split("\n\n")
    assert whole.startswith("3 of 3 images\n")
    for name in (
        "corevault tt",
        "corevault ht",
        "JPEG",
        "WebP",
        "AVIF",
        "Tucker",
        "paper's HT",
        "paper's TT",
    ):
        assert name in whole
    assert "CP" not in whole
    assert "agreement" not in whole
    assert subset.startswith("On 2 of them")
    assert "\npaper's CP" in subset
    assert "\ncorevault tt" in subset


def test_json_with_a_model_and_a_plot(photos, tmp_path):
    brightest_channel = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    torch.export.save(
        torch.export.export(brightest_channel, (torch.zeros(1, 3, 8, 8),)), tmp_path / "model.pt2"
    )
    result = run(
        photos,
        "--json",
        "--psnr",
        45,
        "--psnr",
        30,
        "--model",
        tmp_path / "model.pt2",
        "--plot",
        tmp_path / "plot.png",
    )
    [table] = json.loads(result.stdout)["tables"]
    low, high = (row for row in table["rows"] if row["method"] == "corevault tt")
    assert 30 <= low["lowest_psnr"] < 45 <= high["lowest_psnr"]
    assert low["bytes_per_image"] < high["bytes_per_image"]
    assert {(row["top1"], row["agreement"]) for row in table["rows"]} == {(2 / 3, 1)}
    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.format == "PNG"


def test_a_sample_says_so(photos):
    result = run(photos, "--count", 1)
    assert result.stdout.startswith("1 of 3 images\n")
    assert "random sample" in result.stderr


def test_a_broken_file_is_named_and_the_rest_compared(photos):
    (photos / "broken.jpg").write_bytes(b"")
    result = run(photos)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (3, "3 of 4 images")
    assert "Refused broken.jpg" in result.stderr


def test_a_plot_replaces_no_file_unasked(photos):
    source = photos / "0/a.png"
    before = source.read_bytes()
    with pytest.raises(Conflict):
        run(photos, "--plot", source)
    assert source.read_bytes() == before
    run(photos, "--plot", source, "--overwrite")
    assert source.read_bytes() != before


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--psnr", "99"], InvalidArgument),
        (["--psnr", "nan"], InvalidArgument),
        (["--plot", "plot.txt"], InvalidArgument),
        (["--plot", "no/such/plot.png"], NotFound),
        (["--model", "no_such_net"], NotFound),
    ],
)
def test_wrong_options_are_refused(photos, options, error):
    with pytest.raises(error):
        run(photos, *options)


def test_the_command_loads_nothing_heavy_until_it_runs():
    code = "import sys, corevault.cli.compare; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
