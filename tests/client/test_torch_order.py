"""The order of an epoch, at sizes that no test could store."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corevault._loading import order
from corevault_engine.errors import Corrupt
from corevault_engine.selection import Part

BUFFER = 128 << 20


def places(slices):
    return [(part, place) for part, start, stop in slices for place in range(start, stop)]


def schedule(parts, reader, seed=0, drop_last=False, batch_size=1, buffer=BUFFER):
    epoch = order.shuffled(parts, reader.ranks * reader.workers, np.random.default_rng(seed))
    slices = order.cut(epoch, order.share(sum(part.images for part in parts), reader, drop_last, batch_size))
    return slices, order.mixing(slices, buffer, np.random.default_rng([seed, *reader]))


def read(parts, reader, **options):
    return list(order.deliver(*schedule(parts, reader, **options), places))


@given(
    counts=st.lists(st.integers(1, 60), min_size=1, max_size=8),
    size=st.sampled_from([1, 40_000, 3_000_000]),
    ranks=st.integers(1, 5),
    workers=st.integers(1, 4),
    drop_last=st.booleans(),
    batch_size=st.integers(1, 9),
)
def test_readers_share_out_every_image_in_equal_batches(counts, size, ranks, workers, drop_last, batch_size):
    parts = [Part(3 * number, count, count * size) for number, count in enumerate(counts)]
    seen, total = Counter(), sum(counts)
    each = total // ranks if drop_last else -(-total // ranks)
    for rank in range(ranks):
        readers = [order.Reader(rank, ranks, worker, workers) for worker in range(workers)]
        shares = [read(parts, r, drop_last=drop_last, batch_size=batch_size, buffer=1 << 20) for r in readers]
        assert sum(map(len, shares)) == each
        assert sum(-(-len(share) // batch_size) for share in shares) == -(-each // batch_size)
        seen.update(image for share in shares for image in share)
    assert set(seen) <= set(places((part.id, 0, part.images) for part in parts))
    assert len(seen) == min(total, each * ranks)


@pytest.mark.parametrize(
    ("classes", "images", "size", "ranks", "workers"),
    [(1000, 1_280_000, 40_000, 8, 8), (100, 130_000, 40_000, 1, 2), (10, 50_000, 900, 2, 8)],
    ids=["like ImageNet", "few readers", "like CIFAR"],
)
def test_a_source_sorted_by_class_is_mixed_nearly_as_well_as_by_a_permutation(
    classes, images, size, ranks, workers
):
    per_pack, random = min(4096, (8 << 20) // size), np.random.default_rng(0)
    labels = np.arange(images) * classes // images
    packs = [random.permutation(labels[start : start + per_pack]) for start in range(0, images, per_pack)]
    parts = [Part(number, len(pack), len(pack) * size) for number, pack in enumerate(packs)]

    def variety(labels):
        return [len(set(labels[start : start + 64])) for start in range(0, len(labels) - 63, 64)]

    ideal = np.mean(variety(random.permutation(labels)[:64_000].tolist()))
    found = variety([packs[part][place] for part, place in read(parts, order.Reader(0, ranks, 1, workers))])
    assert np.mean(found) > 0.9 * ideal
    assert min(np.mean(found[:5]), np.mean(found[-5:])) > 0.85 * ideal


def test_images_change_their_company_between_epochs():
    parts, reader = [Part(1, 100, 100_000)], order.Reader(0, 1, 0, 2)
    assert len({frozenset(read(parts, reader, seed=seed)) for seed in range(10)}) > 5


def test_the_buffer_is_bounded_and_reads_are_long():
    parts, fetched, asked = [Part(number, 200, 200 * 40_000) for number in range(200)], 0, []

    def fetch(slices):
        nonlocal fetched
        asked.extend(slices)
        for place in places(slices):
            fetched += 1
            yield place

    delivered = order.deliver(*schedule(parts, order.Reader(0, 1, 0, 1)), fetch)
    most = max(fetched - count for count, _ in enumerate(delivered))
    assert 0.9 * BUFFER < most * 40_000 < 1.1 * BUFFER
    assert fetched == 40_000
    assert fetched / len(asked) > 10


def test_resuming_reads_little_of_what_was_seen():
    parts, asked = [Part(number, 200, 200 * 40_000) for number in range(100)], []
    slices, mixed = schedule(parts, order.Reader(0, 1, 0, 1), buffer=16 << 20)
    whole = list(order.deliver(slices, mixed, places))
    for seen in [0, 1, 19_999, 20_000, 18_000]:
        asked.clear()
        rest = order.deliver(slices, mixed[seen:], lambda wanted: asked.extend(wanted) or places(wanted))
        assert list(rest) == whole[seen:]
    assert len(places(asked)) < 4000


def test_a_short_read_is_an_error():
    slices, mixed = schedule([Part(1, 10, 100)], order.Reader(0, 1, 0, 1))
    with pytest.raises(Corrupt, match="fewer images"):
        list(order.deliver(slices, mixed, lambda wanted: places(wanted)[:-1]))
