"""Each kind of messy dataset gives the right result through the SDK, the command line and REST."""

import io
import json
import unicodedata
import warnings
from functools import partial
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image

import corevault
from tests import messy


@pytest.fixture(params=messy.SAMPLES)
def sample(request, tmp_path):
    (tmp_path / "source").mkdir()
    return messy.SAMPLES[request.param](tmp_path / "source")


def assert_stored(sample, dataset):
    assert dataset.names() == sorted(sample.images)
    for name, expected in sample.images.items():
        expected.check(partial(dataset.get, unicodedata.normalize("NFD", name)))
        info = dataset.info(name)
        assert (info.label, info.metadata, info.shape) == (
            expected.label,
            expected.metadata,
            dataset.get(name).shape,
        )
        assert expected.photograph or info.kind == "exact"
        # Only a file that is compressed already may be smaller than its cores.
        assert not expected.photograph or info.kind == "cores" or info.format in ("jpeg", "webp")
        assert info.size <= info.source_size
    assert {name: dataset.download(name) for name in sample.attachments} == sample.attachments


def assert_reported(sample, refused, notices, turned):
    assert refused.keys() == sample.refused.keys()
    assert all(words in refused[name] for name, words in sample.refused.items())
    assert all(any(words in notice for notice in notices) for words in sample.notices)
    assert turned == sample.turned


def assert_exported(expected, file):
    if expected.profile or expected.exif:
        image = Image.open(io.BytesIO(file))
        assert image.info.get("icc_profile") == expected.profile or not expected.profile
        assert {tag: image.getexif()[tag] for tag in expected.exif} == expected.exif


def test_through_the_sdk(vault, sample):
    dataset = vault.dataset("messy")
    with warnings.catch_warnings(action="ignore"):
        report = dataset.put_folder(sample.source)
    assert_reported(
        sample, {name: str(error) for name, error in report.refused}, report.notices, report.turned
    )
    assert_stored(sample, dataset)
    for name, expected in sample.images.items():
        assert_exported(expected, dataset.download(name))


def test_through_the_command_line(make_vault, cli, sample, tmp_path):
    vault = make_vault()
    run = partial(cli, "--vault", vault._backend.location)
    put = run("put", sample.source, "messy", "--json")
    report = json.loads(put.out)
    assert put.code == (3 if sample.refused else 0)
    refused = {found["name"]: found["message"] for found in report["refused"]}
    assert_reported(sample, refused, report["notices"], report["turned"])
    assert_stored(sample, vault.dataset("messy"))

    # What `get` writes shows the same pixels and labels when it is put again.
    assert (
        run("get", "messy", tmp_path / "out").code
        == run("put", tmp_path / "out", "again", "--exact").code
        == 0
    )
    first, again = vault.dataset("messy"), vault.dataset("again")
    assert len(again) == len(first)
    for info in first.infos():
        name = info.name if info.name in again else f"{info.name}.png"
        np.testing.assert_array_equal(again.get(name), first.get(info.name))
        assert (again.info(name).label, again.info(name).metadata) == (info.label, info.metadata)


def test_through_plain_http(serve, sample):
    served = serve()

    def send(method, name, **options):
        return served.request(method, f"/v1/datasets/messy/images/{quote(name)}", **options)

    def get(name, **view):
        return np.load(
            io.BytesIO(send("GET", name, params=view, headers={"Accept": "application/x-npy"}).content)
        )

    # Folders, archives and label files are read by clients, so plain HTTP meets single files.
    with warnings.catch_warnings(action="ignore"):
        served.embedded.dataset("files").put_folder(sample.source, exact=True)
    for name, expected in sample.images.items():
        assert send("PUT", name, content=served.embedded.dataset("files").download(name)).status_code == 201
        expected.check(partial(get, name))
        assert_exported(expected, send("GET", name).content)
    for name, words in sample.refused.items():
        if (path := sample.source / name).is_file() and name.isprintable() and name not in sample.images:
            answer = send("PUT", name, content=path.read_bytes())
            assert answer.is_client_error
            assert words in answer.json()["detail"]


def test_arrays_are_stored_exactly_or_refused_with_advice(vault):
    dataset = vault.dataset("arrays")
    for name, array in messy.arrays().items():
        dataset.put(name, array)
        back = dataset.get(name)
        assert back.dtype == array.dtype.newbyteorder("=")
        np.testing.assert_array_equal(back, array)
    for array, advice in messy.bad_arrays().values():
        with pytest.raises(corevault.BadInput, match=advice):
            dataset.put("bad", array)
