import copy
import io
import json
import os
import sys
from collections import Counter
from operator import attrgetter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import corevault
from corevault.torch import UNLABELLED, Indexed, Stream
from tests.samples import encoded, photo, write_folder

pytestmark = pytest.mark.filterwarnings("ignore:.*(set_vital|DataLoader will create|use of fork)")

NAME = attrgetter("name")
CLASSES = ("ant", "bee", "cat")
NAMES = [f"train/{CLASSES[number // 13]}/{number}.png" for number in range(37)]
both_loaders = pytest.mark.parametrize("loader", [Stream, Indexed])


def fill(dataset, names=NAMES, per_pack=10):
    rows = [(name, photo(seed, 48, 64), name.split("/")[-2]) for seed, name in enumerate(names)]
    for start in range(0, len(rows), per_pack):
        dataset.put_many(rows[start : start + per_pack])
    return dataset


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """For reading only."""
    with corevault.create(tmp_path_factory.mktemp("pets") / "vault") as vault:
        yield fill(vault.dataset("pets"))


@pytest.fixture
def empty(make_vault):
    return make_vault().dataset("pets")


def names(examples):
    return [name for _, name in examples]


def batched_names(batches):
    return [name for _, batch in batches for name in batch]


def with_stream(examples):
    return default_collate(examples), default_collate(list(get_worker_info().dataset.stream))


def check_epoch(batches, dataset):
    found = [(name, image) for images, batch in batches for image, name in zip(images, batch, strict=True)]
    assert sorted(name for name, _ in found) == dataset.names()
    for name, image in found:
        assert image.dtype == torch.uint8
        assert np.array_equal(image.permute(1, 2, 0), dataset.get(name))


@both_loaders
@pytest.mark.parametrize("workers", [0, 3])
def test_an_epoch_gives_every_image_once(vault, loader, workers):
    pets = fill(vault.dataset("pets"))
    examples = loader(pets, target=NAME)
    assert len(examples) == len(NAMES)
    assert pets.info(NAMES[0]).kind == "cores"
    check_epoch(DataLoader(examples, 4, num_workers=workers), pets)


def test_a_spawned_worker_reads_a_remote_vault(pets, serve):
    served = serve(corevault.Vault(pets._backend))
    with served.connect(served.new_token("read")) as remote:
        stream, indexed = (
            Stream(remote.dataset("pets"), target=NAME),
            Indexed(remote.dataset("pets"), target=NAME),
        )
        indexed.stream = stream  # spawning is slow, so one worker serves both
        loader = DataLoader(
            indexed, 40, num_workers=1, multiprocessing_context="spawn", collate_fn=with_stream
        )
        [(by_index, streamed)] = loader
    check_epoch([by_index], pets)
    check_epoch([streamed], pets)


def test_the_seed_and_the_epoch_fix_the_order(pets):
    def epoch(number, **options):
        stream = Stream(pets, target=NAME, **options)
        stream.set_epoch(number)
        return tuple(names(stream))

    assert epoch(3, seed=1) == epoch(3, seed=1)
    assert len({epoch(0), epoch(1), epoch(0, seed=1), epoch(1, seed=1)}) == 4
    assert epoch(0, shuffle=False) == epoch(1, shuffle=False) == tuple(map(NAME, pets.scan()))


def test_set_epoch_reaches_persistent_workers_with_a_new_snapshot(empty):
    stream = copy.deepcopy(Stream(fill(empty), target=NAME))
    loader = DataLoader(stream, 4, num_workers=2, persistent_workers=True)
    first = batched_names(loader)
    stream.set_epoch(1)
    assert first != batched_names(loader)
    empty.delete(NAMES[0])
    stream.set_epoch(2)
    assert sorted(batched_names(loader)) == sorted(NAMES[1:])


@pytest.mark.parametrize(("drop_last", "each", "distinct"), [(False, 10, 37), (True, 9, 36)])
def test_ranks_get_equal_counts(pets, drop_last, each, distinct):
    streams = [Stream(pets, target=NAME, rank=rank, world_size=4, drop_last=drop_last) for rank in range(4)]
    shares = list(map(names, streams))
    assert [*map(len, shares), *map(len, streams)] == [each] * 8
    assert len({name for share in shares for name in share}) == distinct


def test_the_batch_size_makes_the_length_exact(pets):
    loader = DataLoader(Stream(pets, batch_size=6), 6, num_workers=3)
    assert sorted(len(targets) for _, targets in loader) == [1, 6, 6, 6, 6, 6, 6]
    assert len(loader) == 7


@both_loaders
def test_an_epoch_sees_one_snapshot(vault, loader):
    pets = vault.dataset("pets")
    before = {sample.name: sample for sample in fill(pets).scan()}
    examples = loader(pets, target=lambda sample: (sample.name, sample.label))
    pets.put("train/ant/new.png", photo(99), "ant")
    pets.put(NAMES[1], photo(98), overwrite=True)
    pets.relabel(NAMES[2], "other")
    pets.delete(NAMES[3])
    vault.compact()
    found = {name: (image, label) for image, (name, label) in examples}
    assert found.keys() == before.keys()
    for name, (image, label) in found.items():
        assert np.array_equal(image.permute(1, 2, 0), before[name].pixels)
        assert label == before[name].label
    assert sorted(names(loader(pets, target=NAME, snapshot=examples.snapshot))) == sorted(NAMES)


def test_an_erased_snapshot_fails_clearly_and_the_next_epoch_works(make_vault):
    vault = make_vault()
    stream = Stream(fill(vault.dataset("pets")))
    vault.dataset("pets").delete(NAMES[0])
    vault.compact(now=True)
    with pytest.raises(corevault.SnapshotExpired):
        list(stream)
    stream.set_epoch(1)
    assert len(list(stream)) == len(NAMES) - 1


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("taken", [0, 3, 9])
def test_a_stateful_loader_resumes_mid_epoch(empty, workers, persistent, taken):
    def make():
        stream = Stream(empty, target=NAME, buffer_bytes=20_000)
        stream.set_epoch(1)
        return stream, StatefulDataLoader(stream, 4, num_workers=workers, persistent_workers=persistent)

    fill(empty)
    whole, (_, loader) = batched_names(make()[1]), make()
    batches = iter(loader)
    seen = batched_names(next(batches) for _ in range(taken))
    torch.save(loader.state_dict(), saved := io.BytesIO())
    empty.put("train/ant/new.png", photo(99, 48, 64), "ant")

    stream, loader = make()
    loader.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert seen + batched_names(loader) == whole
    stream.set_epoch(2)
    assert sorted(batched_names(loader)) == empty.names()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_from_the_end_of_an_epoch_leads_to_a_whole_one(pets, workers):
    stream = Stream(pets, target=NAME)
    loader = StatefulDataLoader(stream, 4, num_workers=workers)
    first = batched_names(loader)
    state = loader.state_dict()
    loader = StatefulDataLoader(stream, 4, num_workers=workers)
    loader.load_state_dict(state)
    stream.set_epoch(1)
    second = batched_names(loader)
    assert second != first
    assert sorted(second) == sorted(first)


def test_a_stream_resumes_by_itself(pets):
    stream = Stream(pets, target=NAME)
    stream.set_epoch(4)
    examples = iter(stream)
    seen = names(next(examples) for _ in range(5))
    state = json.loads(json.dumps(stream.state_dict()))
    resumed = Stream(pets, target=NAME)
    resumed.load_state_dict(state)
    assert seen + names(resumed) == names(stream)
    resumed.load_state_dict(state)
    resumed.set_epoch(5)
    assert len(names(resumed)) == len(NAMES)


def test_a_state_is_refused_where_it_would_mean_other_images(pets):
    stream = Stream(pets)
    state = stream.state_dict()
    for options in ({"seed": 1}, {"rank": 0, "world_size": 2}, {"classes": CLASSES[::-1]}):
        other = Stream(pets, **options)
        other.load_state_dict(state)
        with pytest.raises(corevault.InvalidArgument, match="state was saved with"):
            iter(other)
    with pytest.raises(corevault.InvalidArgument, match="not the state"):
        stream.load_state_dict({"epoch": 1})
    next(iter(DataLoader(stream, num_workers=1)))
    with pytest.raises(corevault.InvalidArgument, match="StatefulDataLoader"):
        stream.state_dict()


def test_indexed_resumes_only_over_the_same_images(empty):
    def make(**options):
        return StatefulDataLoader(Indexed(empty, target=NAME, **options), 4, shuffle=True)

    fill(empty)
    loader = make()
    seen = batched_names([next(iter(loader))])
    state, snapshot = loader.state_dict(), loader.dataset.snapshot
    empty.delete(NAMES[0])
    empty.put("train/ant/new.png", photo(99, 48, 64))
    changed, pinned = make(), make(snapshot=snapshot)
    changed.load_state_dict(state)
    with pytest.raises(corevault.Conflict, match=f"snapshot={snapshot}"):
        list(changed)
    pinned.load_state_dict(state)
    assert sorted(seen + batched_names(pinned)) == sorted(NAMES)


def test_targets_are_image_folders_over_the_whole_dataset(empty, tmp_path):
    files = [
        "train/b/1.png",
        "train/Z/2.png",
        "train/10/3.png",
        "train/9/4.png",
        "val/b/5.png",
        "val/9/6.png",
    ]
    folder = write_folder(tmp_path / "in", {name: photo(seed) for seed, name in enumerate(files)})
    write_folder(folder, {"notes.txt": "an attachment"})
    empty.put_folder(folder)
    expected, train = ImageFolder(folder / "train"), Indexed(empty, prefix="train/")
    assert (train.classes, train.class_to_idx) == (expected.classes, expected.class_to_idx)
    assert train.targets == [target for _, target in train] == expected.targets
    assert sorted(target for _, target in Stream(empty, prefix="val/")) == [1, 3]
    assert Indexed(empty, prefix="val/", classes=["b", "other", 9]).targets == [2, 0]
    with pytest.raises(corevault.InvalidArgument, match="no class number for 1 of the labels, such as '9'"):
        Stream(empty, prefix="val/", classes=["b"])


@pytest.mark.parametrize(
    ("labels", "targets"),
    [
        ([305, 7, 0], [305, 7, 0]),
        (["10", "2", "007"], [10, 2, 7]),
        ([5, None, "3"], [5, UNLABELLED, 3]),
        (["dog", 5, None], [1, 0, UNLABELLED]),
        ([None, None, None], [UNLABELLED] * 3),
    ],
)
def test_whole_numbers_are_their_own_targets(empty, labels, targets):
    empty.put_many((f"{number}.png", photo(number), label) for number, label in enumerate(labels))
    assert next(iter(DataLoader(Indexed(empty), 3)))[1].tolist() == targets


def test_a_class_keeps_its_number(empty):
    stream = Stream(fill(empty))
    for name in empty.names("train/ant/"):
        empty.delete(name)
    stream.set_epoch(1)
    assert Counter(target for _, target in stream) == {1: 13, 2: 11}
    empty.put("new.png", photo(), "aardvark")
    with pytest.raises(corevault.InvalidArgument, match="aardvark"):
        stream.set_epoch(2)


@both_loaders
def test_every_kind_of_image_arrives_as_rgb_and_is_transformed(empty, loader):
    deep = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) * 21
    for name, pixels in {"grey": photo()[..., 0], "deep": deep, "colour": photo(1)}.items():
        empty.put(name, pixels, metadata={"mean": name})
    for image, sample in loader(empty, transform=lambda image: image.flip(2), target=lambda sample: sample):
        assert sample.metadata == {"mean": sample.name}
        assert np.array_equal(image.flip(2).permute(1, 2, 0), empty.get(sample.name, mode="rgb"))


@both_loaders
def test_the_screening_score_filters(empty, loader):
    noisy = (photo(0) + np.random.default_rng(0).choice([-12, 12], (96, 128, 3))).clip(0, 255)
    empty.put_many([("clean", photo(0)), ("noisy", noisy.astype(np.uint8))], screen=True)
    empty.put("unscreened", photo(2))
    clean, suspect = empty.info("clean").score, empty.info("noisy").score
    assert names(loader(empty, target=NAME, max_score=(clean + suspect) / 2)) == ["clean"]
    with pytest.raises(corevault.NotFound, match="put --screen"):
        loader(empty, max_score=clean - 1)


def regions(classes, dtype=np.uint8, shape=(96, 128)):
    return (np.arange(shape[0] * shape[1]).reshape(shape) * classes // (shape[0] * shape[1])).astype(dtype)


def palette_file(indices):
    image = Image.fromarray(indices)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def segmented(make_vault):
    vault = make_vault()
    return vault.dataset("images"), vault.dataset("masks")


@both_loaders
def test_masks_arrive_as_class_numbers(vault, loader):
    images, masks = vault.dataset("images"), vault.dataset("masks")
    expected = {"a.1": regions(21), "b": regions(1000, np.uint16), "c": regions(2), "d": regions(3)}
    images.put_many((f"x/{stem}.jpg", photo(seed)) for seed, stem in enumerate(expected))
    masks.put("x/a.1.png", palette_file(expected["a.1"]))
    masks.put("x/b.tif", encoded(expected["b"], "TIFF"))
    masks.put("x/c.png", encoded(expected["c"].astype(bool)))
    masks.put_many([("x/d", expected["d"]), ("x/spare.png", regions(2))])
    [(_, found, batch)] = DataLoader(loader(images, masks="masks", target=NAME), 4, num_workers=1)
    assert found.dtype == torch.int64
    assert {name[2:-4]: mask.tolist() for name, mask in zip(batch, found, strict=True)} == {
        stem: mask.tolist() for stem, mask in expected.items()
    }
    assert len(loader(images, masks=masks, prefix="x/b.j")) == 1


def test_a_transform_gets_both_and_never_blends_classes(segmented):
    images, masks = segmented
    images.put("a.jpg", photo())
    masks.put("a.png", 100 * regions(3))
    transform = v2.Compose([v2.Resize((40, 50)), v2.RandomVerticalFlip(1), v2.ToDtype(torch.float32, True)])
    [(image, mask)] = DataLoader(Stream(images, masks=masks, transform=transform), num_workers=1)
    assert (image.shape, image.dtype, mask.shape) == ((1, 3, 40, 50), torch.float32, (1, 40, 50))
    assert mask.flatten().unique_consecutive().tolist() == [200, 100, 0]
    with pytest.raises(corevault.InvalidArgument, match="returns both"):
        list(Stream(images, masks=masks, transform=lambda image, mask: image))


@both_loaders
def test_a_missing_ambiguous_or_lossy_mask_is_refused_at_once(segmented, loader):
    images, masks = segmented
    images.put("a.jpg", photo())
    with pytest.raises(corevault.NotFound, match=r"'a\.jpg' has no mask"):
        loader(images, masks=masks)
    masks.put("a.png", photo(1))
    with pytest.raises(corevault.BadInput, match="again with exact"):
        loader(images, masks=masks)
    masks.put("a.png", photo(1), exact=True)
    assert np.array_equal(next(iter(loader(images, masks=masks)))[1].permute(1, 2, 0), photo(1))
    masks.put("a.tif", regions(2))
    with pytest.raises(corevault.BadInput, match="Keep only one"):
        loader(images, masks=masks)


@pytest.mark.parametrize("turn", [3, 6])
def test_a_turned_photograph_and_an_unturned_mask_need_a_choice(segmented, turn):
    images, masks = segmented
    exif = Image.Exif()
    exif[0x0112] = turn
    images.put("a.png", encoded(photo(), exif=exif))
    masks.put("a.png", regions(5))
    with pytest.raises(corevault.InvalidArgument, match="orientation='stored'"):
        Stream(images, masks=masks)
    [(image, mask)] = Stream(images, masks=masks, orientation="stored")
    assert np.abs(image.permute(1, 2, 0).numpy().astype(int) - photo()).mean() < 3
    assert np.array_equal(mask, regions(5))
    if turn == 6:
        with pytest.raises(corevault.InvalidArgument, match="quarter turn"):
            Stream(images, masks=masks, orientation="upright")
        masks.put("a.png", regions(5, shape=(128, 96)), overwrite=True)
    [(image, mask)] = Stream(images, masks=masks, orientation="upright")
    assert np.array_equal(image.permute(1, 2, 0), images.get("a.png"))
    assert np.array_equal(mask, masks.get("a.png"))


@pytest.mark.parametrize(
    "options",
    [
        {"seed": -1},
        {"seed": 1.5},
        {"rank": 0},
        {"rank": 2, "world_size": 2},
        {"batch_size": 0},
        {"transform": "flip"},
        {"classes": "cat"},
        {"classes": [*CLASSES, "cat"]},
        {"classes": CLASSES, "target": NAME},
        {"masks": "pets"},
        {"orientation": "sideways"},
        {"max_score": float("nan")},
    ],
)
def test_bad_options_are_refused(pets, options):
    with pytest.raises(corevault.InvalidArgument):
        Stream(pets, **options)


@both_loaders
def test_nothing_to_read_is_an_error(pets, empty, loader):
    with pytest.raises(corevault.NotFound, match="no images"):
        loader(empty)
    with pytest.raises(corevault.NotFound, match="'val/'"):
        loader(pets, prefix="val/")
    with pytest.raises(corevault.InvalidArgument, match=r"vault\.dataset"):
        loader("pets")


def test_indexed_takes_any_indices(pets):
    indexed = Indexed(pets, target=NAME)
    assert indexed[-1][1] == indexed[np.int64(36)][1] == max(NAMES)
    assert names(indexed.__getitems__([2, 0] * 501)) == [indexed.names[2], indexed.names[0]] * 501
    with pytest.raises(IndexError):
        indexed[37]


def test_reading_writes_no_file(pets, tmp_path):
    opened, watching = [], True

    def watch(event, arguments):
        if watching and event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            opened.append(arguments[0])

    loaders = Stream(pets), Indexed(pets)
    sys.addaudithook(watch)
    try:
        assert [len(list(loader)) for loader in loaders] == [len(NAMES)] * 2
        (tmp_path / "control").touch()
    finally:
        watching = False
    assert list(map(str, opened)) == [str(tmp_path / "control")]
