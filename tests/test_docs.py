"""The manual's examples run, its commands exist, and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import corevault
from corevault.cli.main import app
from tests.samples import decoded, photo, psnr, write_folder
from tests.servers import free_port, program

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}
PHOTOS = {
    f"{kind}/{number}.png": photo(number) for kind in ("cat", "train/cat", "val/dog") for number in (1, 2)
}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page], re.MULTILINE | re.DOTALL)
    return [text for kind, text in found if language in (kind, None)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "photos", PHOTOS)
    return write_folder(tmp_path, {"photo.png": photo()})


def presupposed():
    """The vault and the names that examples take for granted."""
    import torch
    from torchvision.transforms import v2

    vault = corevault.create("vault")
    pets = vault.dataset("pets")
    pets.put_folder("photos")
    vault.dataset("masks").put_many((name, np.eye(96, 128, dtype=np.uint8)) for name in PHOTOS)
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 2))
    return locals() | {
        "photos": pets,
        "pixels": photo(),
        "images": [photo(1), photo(2)],
        "json": json,
        "transform": v2.RandomCrop(64),
        "epochs": 1,
        "rank": 0,
    }


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, folder):
    names = {} if "corevault.create(" in "".join(blocks(page, "python")) else presupposed()
    for block in blocks(page, "python"):
        if "corevault.ray" not in block:  # tests/client/test_ray.py runs those calls, in a network namespace
            exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("page", ["README.md", "docs/rest.md"])
def test_shell_examples(page, folder):
    for name in ("curl", "jq"):
        program(name)
    port = free_port()
    start = f"""corevault serve --port {port} & trap "kill $!" EXIT
curl -s --retry 120 --retry-delay 1 --retry-connrefused http://127.0.0.1:{port}/healthz"""
    script = "".join(blocks(page, "sh")).replace(":8000", f":{port}").replace("curl ", "curl --fail ")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script.replace("corevault serve &", start)]
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)
    assert psnr(photo(), decoded(Path("back.png").read_bytes())) >= 40


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_link(page):
    lines = "".join(blocks(page, None)).replace("\\\n", " ")
    for line in re.findall(r"^corevault ([^>&|\n]*)", lines, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line

    prose = re.sub(r"`[^`\n]+`", "", PAGES[page])
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        if heading:
            titles = re.findall("^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
