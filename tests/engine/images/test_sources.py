import io
import os
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from corevault_engine.errors import BadInput, TooLarge
from corevault_engine.images.names import clean_name, clean_prefix
from corevault_engine.images.pictures import examine, read
from corevault_engine.images.sources import digest, freeze, load, size_of
from corevault_engine.limits import MAX_FILE_BYTES
from tests import messy
from tests.messy import assert_near, photo, saved


def stored(source, **options):
    return read(examine("image", load(freeze(source))).file(), **options)


@pytest.mark.parametrize("name", ["", "/a", "a/", "a//b", ".", "a/../b", "a\n", "\x85", "\udc80", 5])
def test_bad_names_are_refused(name):
    with pytest.raises(BadInput):
        clean_name(name)


def test_names_are_composed_and_limited_in_bytes():
    assert clean_name("e\u0301" * 512) == "é" * 512
    assert (clean_prefix(""), clean_prefix("e\u0301/.")) == ("", "é/.")
    with pytest.raises(TooLarge):
        clean_name("é" * 513)


def test_names_and_items_import_nothing_heavy():
    code = "import sys, corevault_engine.images.names, corevault_engine.images.items; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
    assert not {b"numpy", b"PIL"} & set(modules)


def test_a_frozen_array_is_a_copy():
    buffer = photo()
    frozen = freeze(buffer)
    buffer[:] = 0
    assert_near(frozen, photo())


@pytest.mark.parametrize("source", [None, [[1]], np.ma.masked_equal(np.eye(2), 0)])
def test_other_types_are_refused(source):
    with pytest.raises(BadInput, match="Pass"):
        freeze(source)


def test_paths_that_cannot_be_loaded(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"pipe": "pipe", "missing": "No such file", "": "folder", "a\0": "null"}.items():
        with pytest.raises(BadInput, match=cause):
            load(freeze(tmp_path / name))
    with pytest.raises(BadInput, match="pipe"):
        load(freeze(tmp_path / "pipe"), size=3)  # it was a file when it was measured
    assert size_of(freeze(tmp_path / "missing")) == 0
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", MAX_FILE_BYTES + 1)
    with pytest.raises(TooLarge):
        load(freeze(tmp_path / "huge"))


def test_a_digest_tells_shape_dtype_and_values_but_not_layout():
    array = np.arange(6, dtype=np.uint16).reshape(2, 3)
    assert digest(array) == digest(np.asfortranarray(array)) == digest(array.astype(">u2"))
    others = [array, array.reshape(3, 2), array.view(np.int16), array + 1, array.tobytes()]
    assert len(set(map(digest, others))) == 5


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("kind", ["orientations", "palettes_and_alpha", "frames", "profiles"])
def test_a_pil_image_gives_what_its_file_gives(kind, loaded, tmp_path):
    for name in messy.SAMPLES[kind](tmp_path).images:
        file = (tmp_path / name).read_bytes()
        image = Image.open(io.BytesIO(file))
        if loaded:
            image.load()
        for options in ({"mode": "rgb"}, {"mode": "index", "orientation": "stored"}):
            assert_near(stored(image, **options), read(file, **options))
        assert digest(freeze(image)) == digest(freeze(image))
        assert bool(examine(name, freeze(image)).sidecar) == bool(examine(name, file).sidecar)


def test_an_unloaded_pil_image_keeps_16_bit_colour():
    deep = photo().astype(np.uint16) * 201
    assert_near(stored(Image.open(io.BytesIO(imagecodecs.png_encode(deep)))), deep)


def test_changes_to_a_pil_image_are_kept():
    image = Image.open(io.BytesIO(saved(photo())))
    image.putpixel((0, 0), (1, 2, 3))
    assert stored(image)[0, 0].tolist() == [1, 2, 3]
    image = Image.open(io.BytesIO(saved(photo(), "JPEG")))
    image.getexif()[messy.ORIENTATION] = 6
    assert stored(image).shape == (128, 96, 3)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "HSV", "RGBX"])
def test_pil_colour_spaces_give_rgb(mode):
    assert_near(stored(Image.fromarray(photo()).convert(mode)), photo(), 40)


def test_a_closed_pil_image_is_refused(tmp_path):
    (tmp_path / "cat.png").write_bytes(saved(photo()))
    with Image.open(tmp_path / "cat.png") as image:
        pass
    with pytest.raises(BadInput, match="Pass its file"):
        freeze(image)
