import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import data as samples

from corevault import codec
from corevault_engine.codec import batches
from corevault_engine.errors import BadInput, InvalidArgument, TooLarge
from corevault_engine.settings import FORMATS
from tests.samples import decoded, encoded, psnr

PHOTO = samples.astronaut()
RANDOM = np.random.default_rng(0)


def check_floor(images, floor, format="tt"):
    coded = codec.encode_many(images, floor, format)
    for image, one, pixels in zip(images, coded, codec.decode_many([c.data for c in coded]), strict=True):
        assert (pixels.shape, pixels.dtype) == (image.shape, np.uint8)
        assert psnr(image, pixels) == pytest.approx(one.psnr)
        assert one.psnr >= floor
    return coded


def hard_images(height, width):
    y, x = np.indices((height, width))
    checks = ((y + x) % 2 * 255).astype(np.uint8)
    dots = np.where(RANDOM.random((height, width, 3)) < 0.01, 255, 0).astype(np.uint8)
    return [
        RANDOM.integers(0, 256, (height, width, 3), np.uint8),
        RANDOM.integers(0, 2, (height, width, 3), np.uint8) * 255,
        RANDOM.integers(254, 256, (height, width), np.uint8),
        np.dstack([checks] * 3),
        np.dstack([checks, 255 - checks, checks]),
        np.dstack([((y + 4) // 8 + x // 8) % 2 * 255] * 3).astype(np.uint8),
        dots,
        *(np.full((height, width, 3), value, np.uint8) for value in (0, 128, 255)),
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("floor", [10, 25, 40, 50, 60])
def test_a_photograph_lands_just_above_its_floor(floor, format):
    coded = check_floor([PHOTO, samples.camera(), samples.coffee()], floor, format)
    assert floor == 10 or all(one.psnr < floor + 0.4 for one in coded)


@pytest.mark.parametrize("floor", [10, 40, 60])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (8, 8), (9, 65), (87, 95), (130, 64), (520, 515)])
def test_the_floor_holds_for_hard_images(shape, floor):
    check_floor(hard_images(*shape), floor)


def test_the_floor_holds_at_every_small_size():
    check_floor([PHOTO[200 : 200 + h, 200 : 200 + w] for h in range(1, 18) for w in range(1, 75)], 45)


@pytest.mark.parametrize("shape", [(1, 70_000), (70_000, 1), (3, 1025), (513, 513)])
def test_long_images_and_several_tiles(shape):
    check_floor([np.resize(PHOTO, (*shape, 3)), np.resize(PHOTO[..., 1], shape)], 40)


@pytest.mark.parametrize("base", [0, 128, 254])
def test_a_tiny_image_that_allows_no_error_comes_back_identical(base):
    shapes = [(h, w, *c) for h in range(1, 6) for w in range(1, 6) for c in ((), (3,))] * 20
    check_floor([np.uint8(base + (RANDOM.random(shape) < 0.15)) for shape in shapes], 60)


@settings(max_examples=300)
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 3]))),
    st.just(60) | st.floats(10, 60),
    st.sampled_from(FORMATS),
)
def test_the_floor_holds_for_any_image(image, floor, format):
    check_floor([image if image.shape[2] == 3 else image[..., 0]], floor, format)


@pytest.mark.parametrize("flip", [False, True])
def test_flat_tiles_leave_their_error_to_busy_ones(flip):
    image = np.vstack([np.full((1024, 512, 3), 200, np.uint8), PHOTO])
    (coded,) = check_floor([image[::-1] if flip else image], 40)
    assert len(coded.data) < 0.6 * len(codec.encode(PHOTO, 40))


def test_cores_take_under_two_thirds_of_an_optimized_jpeg():
    jpeg = encoded(PHOTO, "JPEG", quality=93, subsampling=0, optimize=True)
    assert len(codec.encode(PHOTO, psnr(PHOTO, decoded(jpeg)))) < 0.66 * len(jpeg)


def test_bytes_depend_on_neither_the_batch_nor_the_thread():
    images = [PHOTO[:32, :32], samples.coffee(), PHOTO[:99, :201, 0], *hard_images(40, 300), PHOTO[:1, :1]]
    alone = []
    for image in images:
        with ThreadPoolExecutor(1) as fresh:
            alone.append(fresh.submit(codec.encode, image).result())
    assert [one.data for one in codec.encode_many(images)] == alone
    assert [one.data for one in codec.encode_many(images[::-1])] == alone[::-1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(codec.encode, images * 3)) == alone * 3
        pixels = list(pool.map(codec.decode, alone * 3))
    assert all(map(np.array_equal, pixels, codec.decode_many(alone) * 3))


def test_any_layout_of_array_is_taken_by_one_compiled_kernel():
    frozen = PHOTO[:50, :60].copy()
    frozen.flags.writeable = False
    views = [frozen, PHOTO[::-7, ::5], np.asfortranarray(frozen), np.broadcast_to(frozen[0], (9, 60, 3))]
    for view in views:
        assert codec.encode(view) == codec.encode(np.array(view, order="C"))
    assert len(batches.encode_jobs.signatures) == 1


def test_decoded_images_are_writable_and_own_their_memory():
    data = codec.encode(PHOTO[:20, :30])
    for pixels in codec.decode_many([data, memoryview(b"x" + data)[1:], bytearray(data)]):
        assert (pixels.flags.writeable, pixels.flags.c_contiguous, pixels.flags.owndata) == (True,) * 3
        assert np.array_equal(pixels, codec.decode(data))


def test_empty_batches():
    assert codec.encode_many([]) == codec.decode_many([]) == []


def test_a_large_image_needs_less_than_its_own_size_again():
    image = np.tile(PHOTO, (4, 4, 1))
    codec.encode(PHOTO)
    tracemalloc.start()
    codec.encode(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.size


@pytest.mark.parametrize(
    "image",
    [[[1]], PHOTO / 255, PHOTO.astype(np.uint16), PHOTO[0, 0], PHOTO[..., :2], PHOTO[None], PHOTO[:0]],
)
def test_wrong_arrays_are_refused(image):
    with pytest.raises(BadInput):
        codec.encode(image)


def test_too_many_pixels_are_refused():
    with pytest.raises(TooLarge, match="300,000,000"):
        codec.encode(np.broadcast_to(np.uint8(0), (20_000, 15_001)))


@pytest.mark.parametrize("options", [{"psnr": 9.9}, {"psnr": 60.1}, {"psnr": math.nan}, {"format": "cp"}])
def test_wrong_options_are_refused(options):
    with pytest.raises(InvalidArgument):
        codec.encode(PHOTO, **options)
