"""Vaults that earlier releases wrote. If one of these fails, mend the code and never the archive."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import corevault
from corevault_engine.dispersal.scheme import FORMAT_VERSION
from corevault_engine.settings import PRIVACY_MODELS


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def root(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    return tmp_path


def assert_unchanged(folder, expected):
    described = json.loads(expected.with_suffix(".json").read_text())
    with corevault.connect(folder) as vault, np.load(expected.with_suffix(".npz")) as arrays:
        data = vault.dataset("frozen")
        for info, then in zip(data.infos(attachments=True), described, strict=True):
            assert json.loads(json.dumps({field: asdict(info)[field] for field in then})) == then
            if info.kind == "attachment":
                assert data.download(info.name) == arrays[info.name].tobytes()
            else:
                np.testing.assert_array_equal(data.get(info.name), arrays[info.name], strict=True)
    kinds = {(then["kind"], then["format"] if then["kind"] == "cores" else None) for then in described}
    assert kinds == {("cores", "tt"), ("cores", "ht"), ("exact", None), ("attachment", None)}
    assert any(then["kind"] == "cores" and then["orientation"] != 1 for then in described)


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
def test_it_opens_recovers_and_gives_the_same_pixels(root, privacy, monkeypatch):
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(root / f"{privacy}.key"))
    folder = root / privacy
    assert_unchanged(folder, folder)
    stores = sorted((folder / "stores").iterdir())
    assert corevault.recover(root / "recovered", stores[2:], privacy=privacy).complete
    assert_unchanged(root / "recovered", folder)
    with corevault.connect(folder) as vault:
        assert vault.verify().sound
        assert not vault.compact(now=True).left_behind
    assert_unchanged(folder, folder)
