"""A folder is put while the cycle collector rests, so no decoder or encoder may leave a file in a cycle."""

import gc
import sys
import weakref
from contextlib import suppress

import numpy as np
import pytest

from corevault_engine.errors import BadInput
from corevault_engine.images import pictures
from tests import messy
from tests.samples import encoded, photo

FILES = {
    **{kind: encoded(photo(), kind) for kind in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")},
    "JPEG2000": encoded(photo(), "JPEG2000"),
    "DICOM": messy.dicom(photo()[..., 0].astype(np.uint16)),
    "HEIC": messy.HEIC,
}


@pytest.fixture(autouse=True)
def no_collector():
    pictures.examine("a.png", photo())  # Numba's compiler leaves its caller's frames in a cycle, once
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("share", [1, 0.75])
@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_let_go_once_it_is_examined(kind, share):
    file = bytes(bytearray(FILES[kind][: int(share * len(FILES[kind]))]))
    before = sys.getrefcount(file)
    with suppress(BadInput):
        assert not pictures.examine("a.png", file).attachment
    assert sys.getrefcount(file) == before


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.bmp", "a.ppm"])
def test_pixels_are_let_go_once_they_are_exported(name):
    pixels = photo().copy()
    left = weakref.ref(pixels)
    assert pictures.export(pixels, b"", name)
    del pixels
    assert left() is None
