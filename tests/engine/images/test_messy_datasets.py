import io
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageOps

from corevault_engine.errors import BadInput
from corevault_engine.images.folders import walk
from corevault_engine.images.items import Notice, Refusal
from corevault_engine.images.pictures import examine, export, present, read
from corevault_engine.images.sources import freeze, load
from tests import messy


@pytest.mark.parametrize("kind", messy.SAMPLES)
def test_each_kind_of_dataset_gives_the_right_result(kind, tmp_path):
    sample = messy.SAMPLES[kind](tmp_path)
    images, attachments, refused, notices = {}, {}, {}, []
    for found in walk(sample.source):
        if isinstance(found, Notice):
            notices.append(found.message)
        elif isinstance(found, Refusal):
            refused[found.name] = str(found.error)
        else:
            try:
                picture = examine(found.name, load(found.source))
            except BadInput as error:
                refused[found.name] = str(error)
                continue
            (attachments if picture.attachment else images)[found.name] = found, picture

    assert {name: picture.file() for name, (_, picture) in attachments.items()} == sample.attachments
    assert refused.keys() == sample.refused.keys()
    assert {name: cause for name, cause in refused.items() if sample.refused[name] not in cause} == {}
    assert all(words in notice for words, notice in zip(sample.notices, notices, strict=True))
    assert images.keys() == sample.images.keys()
    assert sum(picture.orientation != 1 for _, picture in images.values()) == sample.turned
    for name, (item, picture) in images.items():
        expected = sample.images[name]
        assert (item.label, item.metadata) == (expected.label, expected.metadata), name
        assert (picture.photograph is not None) == expected.photograph, name
        pixels = read(picture.file())
        assert (picture.shape, picture.dtype) == (pixels.shape, pixels.dtype.name), name
        if picture.shape == expected.pixels.shape or not expected.photograph:
            expected.check(partial(read, picture.file()))
        if expected.photograph:
            expected.check(partial(present, picture.photograph, picture.orientation))
            check_exports(name, picture, expected)


def check_exports(name, picture, expected):
    for kept_name in (None, name):
        image = Image.open(io.BytesIO(export(picture.photograph, picture.sidecar, kept_name)))
        messy.assert_near(np.asarray(ImageOps.exif_transpose(image)), picture.photograph, 45)
        assert image.info.get("icc_profile") == expected.profile
        assert {tag: image.getexif()[tag] for tag in expected.exif} == expected.exif


@pytest.mark.parametrize("kind", messy.arrays())
def test_an_array_comes_back_as_it_was(kind):
    array = messy.arrays()[kind]
    picture = examine(kind, load(freeze(array)))
    assert picture.photograph is None
    assert (picture.shape, picture.dtype, picture.size) == (array.shape, array.dtype.name, array.nbytes)
    messy.assert_near(read(picture.file()), array)
    assert examine(kind, picture.file()).format == picture.format
    rgb = read(picture.file(), mode="rgb")
    assert (rgb.shape, rgb.dtype) == ((*array.shape[:2], 3), np.uint8)


@pytest.mark.parametrize("kind", messy.bad_arrays())
def test_an_unusable_array_is_refused_with_advice(kind):
    array, advice = messy.bad_arrays()[kind]
    with pytest.raises(BadInput, match=advice):
        examine(kind, load(freeze(array)))
