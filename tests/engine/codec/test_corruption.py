import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from skimage import data as samples

from corevault import codec
from corevault_engine.codec.batches import this_thread
from corevault_engine.errors import BadInput, Corrupt, NewerFormat

PHOTO = samples.astronaut()
IMAGES = {"small": PHOTO[:24, :24], "large": PHOTO[:96, :96, 0], "two tiles": np.tile(PHOTO[:8], (1, 2, 1))}


@pytest.fixture(params=IMAGES)
def data(request):
    return codec.encode(IMAGES[request.param], 36)


def test_every_truncation_and_extension_is_refused(data):
    for wrong in [data[:size] for size in range(len(data))] + [data + b"\0", data + b"\0\0", data * 2]:
        with pytest.raises(Corrupt):
            codec.decode(wrong)


def test_flipped_bits_are_refused(data):
    """The digest has 16 bits, so a few flips in 100,000 may pass."""
    passed, pixels = 0, codec.decode(data)
    for bit in range(8, 8 * len(data)):
        wrong = bytearray(data)
        wrong[bit // 8] ^= 1 << bit % 8
        with suppress(Corrupt):
            passed += not np.array_equal(codec.decode(wrong), pixels)
    assert passed <= len(data) // 1000


@pytest.mark.parametrize("side", [8, 88, 512])
@pytest.mark.parametrize("length", [6, 70, 30_000, 4_000_000])
def test_noise_stays_inside_the_decoders_buffers(side, length):
    random, good = np.random.default_rng(length), codec.encode(IMAGES["small"])
    expected = codec.decode(good)
    work = this_thread.workspace
    work["header"] = 77  # the first field past the decoder's
    for flags in range(8, 16):
        start = struct.pack("<BBII", 1, flags, side - 1, side - 1) + bytes(4 if flags & 2 else 1)
        for body in (random.bytes(length), bytes(length), b"\xff" * length):
            with pytest.raises(Corrupt):
                codec.decode(start + body)
    assert (work["header"] == 77).all()
    assert np.array_equal(codec.decode(good), expected)


@pytest.mark.parametrize("side", [17_000, 2**32])
def test_a_huge_shape_in_few_bytes_allocates_nothing(side):
    tracemalloc.start()
    for read in (codec.decode, codec.cores):
        with pytest.raises(Corrupt):
            read(struct.pack("<BBII", 1, 10, side - 1, side - 1) + bytes(1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_one_corrupt_image_fails_its_batch(data):
    with pytest.raises(Corrupt):
        codec.decode_many([data, data[:-2], data])


def test_cores_checks_as_decode_does(data):
    with pytest.raises(Corrupt):
        codec.cores(data[:-2])


def test_a_newer_version_asks_for_an_upgrade(data):
    with pytest.raises(NewerFormat, match="Upgrade"):
        codec.decode(b"\2" + data[1:])


@pytest.mark.parametrize("wrong", [None, 100, "text"])
def test_what_is_not_bytes_is_refused(wrong):
    with pytest.raises(BadInput):
        codec.decode(wrong)
