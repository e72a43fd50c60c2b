"""What a program can count on, the same from an embedded and a remote vault."""

import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from tensorly.tt_tensor import TTTensor

import corevault
from corevault_engine.images import pictures
from corevault_engine.limits import MAX_METADATA_BYTES
from corevault_engine.parallel import core_count
from tests.samples import decoded, encoded, photo, psnr, write_folder


@pytest.fixture
def pets(vault):
    return vault.dataset("pets")


def test_every_kind_of_source_comes_back_above_the_floor(pets, tmp_path):
    pixels = photo()
    path = write_folder(tmp_path, {"a.png": pixels}) / "a.png"
    sources = {"path": path, "text": str(path), "bytes": encoded(pixels), "array": pixels}
    sources |= {"pil": Image.fromarray(pixels), "strided": np.asfortranarray(pixels)}
    for name, source in sources.items():
        result = pets.put(name, source)
        assert (result.outcome, result.info.kind, result.degraded) == ("stored", "cores", False)
        assert 40 <= result.info.psnr <= psnr(pixels, pets.get(name)) < result.info.psnr + 0.002
    assert len(pets) == len(sources)
    assert np.array_equal(decoded(pets.download("path")), pets.get("path"))


def test_grey_stays_grey_unless_rgb_is_asked_for(pets):
    grey = photo()[..., 1]
    pets.put("grey.png", grey, psnr=45)
    assert psnr(grey, pets.get("grey.png")) >= 45
    assert np.array_equal(pets.get("grey.png", mode="rgb"), np.dstack([pets.get("grey.png")] * 3))


def test_a_smooth_photograph_gets_more_than_the_default_floor(pets):
    smooth = np.asarray(Image.fromarray(photo(1, 40, 60)).resize((300, 200), Image.BICUBIC))
    report = pets.put_many([("smooth", smooth), ("detailed", photo(2, 200, 300))])
    pets.put("small", smooth, psnr=36)
    assert report.cores == 2
    assert [int(pets.info(name).psnr) for name in ("smooth", "detailed", "small")] == [43, 40, 36]


def test_exact_keeps_the_bytes_and_a_small_file_is_not_grown(pets):
    png, jpeg = encoded(photo()), encoded(photo(), "JPEG", quality=10, optimize=True)
    pets.put("a.png", png, exact=True)
    pets.put("b.jpg", jpeg, psnr=55)
    assert [pets.download("a.png"), pets.download("b.jpg")] == [png, jpeg]
    assert np.array_equal(pets.get("a.png"), photo())
    with pytest.raises(corevault.BadInput, match="no cores"):
        pets.cores("a.png")


def test_cores_are_a_tensor_train_fitted_to_the_image(pets):
    pets.put("a", photo(0))
    pets.put("b", photo(1))
    first, second = pets.cores("a"), pets.cores("b")
    assert isinstance(first, TTTensor)
    assert first.shape == (3, 8, 8, 12 * 16)
    assert not np.allclose(first.factors[0], second.factors[0])


def test_labels_and_metadata_keep_their_types(pets):
    metadata = {"weight": 4.5, "tags": ["old", None], "é\0": {"n": 2**70}, "long": "x" * 60_000}
    pets.put("a", photo(), 3, metadata)
    pets.put("b", photo(), "3", {"count": np.int64(2)})
    assert (pets.info("a").label, pets.info("a").metadata) == (3, metadata)
    assert (pets.info("b").label, pets.info("b").metadata) == ("3", {"count": 2})
    assert {sample.name: sample.label for sample in pets.scan()} == {"a": 3, "b": "3"}


def test_relabelling_keeps_pixels_and_metadata(pets):
    pets.put("a", photo(), "cat", {"age": 3})
    before = pets.get("a")
    assert pets.relabel("a", "dog").info.label == "dog"
    assert (pets.info("a").label, pets.info("a").metadata) == ("dog", {"age": 3})
    assert np.array_equal(pets.get("a"), before)


def test_other_content_needs_overwrite(pets):
    pets.put("a", photo(0), "cat")
    with pytest.raises(corevault.Conflict, match="overwrite"):
        pets.put("a", photo(1))
    assert psnr(photo(0), pets.get("a")) >= 40
    pets.put("a", photo(1), overwrite=True)
    assert psnr(photo(1), pets.get("a")) >= 40
    assert (len(pets), pets.info("a").label) == (1, None)


def test_the_same_content_is_skipped_unless_asked_for_more_faithfully(pets):
    pets.put("a", photo(), "cat")
    assert [pets.put("a", photo(), psnr=floor).outcome for floor in (40, 30, 48, 40)] == [
        "skipped", "skipped", "stored", "skipped",
    ]  # fmt: skip
    assert psnr(photo(), pets.get("a")) >= 48
    assert pets.put("a", photo(), exact=True).outcome == "stored"
    assert pets.put("a", photo(), overwrite=True).outcome == "skipped"
    assert np.array_equal(pets.get("a"), photo())
    assert pets.info("a").label == "cat"


def test_another_label_for_the_same_content_is_reported_or_taken_with_overwrite(pets):
    pets.put("a", photo(), "cat")
    assert pets.put("a", photo(), "dog").other_label
    assert pets.info("a").label == "cat"
    assert pets.put("a", photo(), "dog", overwrite=True).outcome == "relabelled"
    assert pets.info("a").label == "dog"


def test_deleting(vault, pets):
    pets.put_many((f"{number}", photo(number)) for number in range(3))
    pets.delete("1")
    assert (pets.names(), len(pets), "1" in pets, "0" in pets) == (["0", "2"], 2, False, True)
    for call in (pets.get, pets.info, pets.download, pets.delete, lambda name: pets.relabel(name, "x")):
        with pytest.raises(corevault.NotFound, match="no '1' in the dataset 'pets'"):
            call("1")
    pets.put("1", photo(7))
    assert psnr(photo(7), pets.get("1")) >= 40
    assert pets.delete_all() == 3
    assert vault.datasets() == []


def test_put_many_stores_the_rest_around_bad_input(pets, tmp_path):
    pairs = [
        ("good.png", photo(), "cat"),
        ("cut.png", encoded(photo())[:500]),
        ("../up.png", photo()),
        ("gone.png", tmp_path / "gone.png"),
        ("objects", np.array([[None]])),
        ("wordy", photo(), None, {"text": "x" * MAX_METADATA_BYTES}),
        ("good.png", photo(1)),
        ("notes.txt", b"no image"),
    ]
    with pytest.warns(UserWarning, match="6 refused"):
        report = pets.put_many(pairs)
    assert {name: type(error) for name, error in report.refused} == {
        "cut.png": corevault.BadInput,
        "../up.png": corevault.BadInput,
        "gone.png": corevault.BadInput,
        "objects": corevault.BadInput,
        "wordy": corevault.TooLarge,
        "good.png": corevault.Conflict,
    }
    assert (report.cores, report.attachments, pets.names(), len(pets)) == (1, 1, ["good.png"], 1)
    assert psnr(photo(), pets.get("good.png")) >= 40
    assert pets.download("notes.txt") == b"no image"


def test_the_last_of_a_repeated_name_wins_with_overwrite(pets):
    pets.put("a", photo(0))
    pets.put_many([("a", photo(1)), ("a", photo(2)), ("a", photo(0))], overwrite=True)
    assert psnr(photo(0), pets.get("a")) >= 40


def test_a_caller_may_reuse_its_buffer(pets):
    buffer = np.empty_like(photo())

    def frames():
        for number in range(6):
            buffer[:] = photo(number)
            yield str(number), buffer

    pets.put_many(frames())
    assert all(psnr(photo(int(sample.name)), sample.pixels) >= 40 for sample in pets.scan())


@pytest.mark.parametrize(
    "name", ["a b/100%25 #1+?.png", "猫/ねこ.png", "images/plan", "x" * 1024, "a\\b;c=d&e"]
)
def test_odd_names(pets, name):
    pets.put(name, photo())
    assert pets.names() == [name]
    assert pets.relabel(name, "x").info == pets.info(name)
    assert psnr(photo(), pets.get(name)) >= 40
    pets.delete(name)


def test_prefixes_and_pages(vault, pets):
    names = sorted([f"{split}/{number}" for split in ("a_", "ab", "b%") for number in range(600)])
    tiny = encoded(np.zeros((1, 1), np.uint8))
    pets.put_many((name, tiny) for name in names)
    vault.dataset("other").put("a_/elsewhere", tiny)
    assert pets.names() == names == list(pets)
    assert pets.names("a") == names[:1200]
    assert sorted(sample.name for sample in pets.scan("a_/")) == names[:600]
    assert [(found.name, found.images) for found in vault.datasets()] == [("other", 1), ("pets", 1800)]


def test_a_scan_sees_one_snapshot(vault, pets):
    for number in range(3):
        pets.put(str(number), photo(number), "old")
    scan = pets.scan()
    pets.delete("0")
    pets.put("1", photo(9), overwrite=True)
    pets.relabel("2", "new")
    pets.put("3", photo(3))
    vault.compact()
    seen = {sample.name: sample for sample in scan}
    assert sorted(seen) == ["0", "1", "2"]
    assert all(psnr(photo(int(name)), s.pixels) >= 40 and s.label == "old" for name, s in seen.items())


def test_a_scan_that_compaction_overtakes_fails_clearly(vault, pets):
    pets.put_many((str(number), photo(number)) for number in range(3))
    scan = pets.scan()
    pets.delete("0")
    assert vault.compact(now=True).erased == 2
    with pytest.raises(corevault.SnapshotExpired):
        list(scan)


def test_a_folder_goes_in_and_comes_out_with_its_labels(vault, pets, tmp_path):
    files = {"cat/1.jpg": encoded(photo(0), "JPEG", quality=100), "dog/2.png": photo(1), "notes.txt": ""}
    files["cat/1.jpg.png"] = photo(2)
    report = pets.put_folder(write_folder(tmp_path / "in", files))
    assert (report.cores, report.attachments, report.lowest_psnr >= 40) == (3, 1, True)
    assert pets.put_folder(tmp_path / "in").skipped == 4
    pets.relabel("dog/2.png", "wolf")

    out = pets.get_folder(tmp_path / "out")
    assert (out.written, out.renamed) == (4, 1)
    assert np.array_equal(decoded((tmp_path / "out/cat/1.jpg.png").read_bytes()), pets.get("cat/1.jpg.png"))
    again = vault.dataset("again")
    again.put_folder(tmp_path / "out")
    labels = {info.name: info.label for info in again.infos()}
    assert labels == {"cat/1.jpg.png": "cat", "cat/1.jpg.png.png": "cat", "dog/2.png": "wolf"}


def test_screening_scores_the_source_and_filters_by_it(pets):
    from corevault_engine.robustness.screening import THRESHOLD, score

    clean = decoded(encoded(photo(0, 200, 200), "JPEG", quality=90))
    noisy = (clean + np.random.default_rng(0).choice([-16, 16], clean.shape)).clip(0, 255).astype(np.uint8)
    pets.put_many([("clean", clean), ("noisy", noisy)], screen=True)
    pets.put("later", clean, exact=True)
    assert pets.info("noisy").score == pytest.approx(score(noisy))
    assert [info.name for info in pets.infos(min_score=THRESHOLD)] == ["noisy"]
    assert [sample.name for sample in pets.scan(max_score=THRESHOLD)] == ["clean"]
    assert pets.put("later", clean, screen=True).info.score == pytest.approx(score(clean))
    assert np.array_equal(pets.get("later"), clean)


def test_wrong_arguments(vault, pets):
    for call in (
        lambda: vault.dataset("a/b"),
        lambda: pets.put("a", photo(), psnr=float("nan")),
        lambda: pets.put("a", photo(), format="cp"),
        lambda: pets.scan(mode="cmyk"),
        lambda: pets.put_many(["a.png"]),
        lambda: vault.create_token(["root"]),
    ):
        with pytest.raises(corevault.InvalidArgument):
            call()
    for label, metadata in (
        (1.5, None),
        (None, {"x": float("nan")}),
        (None, {"x": object()}),
        ("\ud800", None),
    ):
        with pytest.raises(corevault.BadInput):
            pets.put("a", photo(), label, metadata)
    assert len(pets) == 0


def test_of_rival_writers_one_wins(pets):
    def put(seed):
        try:
            return pets.put("a", photo(seed)).outcome
        except corevault.Conflict:
            return "refused"

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(put, range(8)))
    assert sorted(outcomes) == ["refused"] * 7 + ["stored"]
    assert psnr(photo(outcomes.index("stored")), pets.get("a")) >= 40


@pytest.mark.parametrize("no", [None, 0, np.False_])
def test_options_of_other_types_are_taken_by_value_or_refused(pets, no):
    pets.put("a", photo(), exact=no, screen=no, overwrite=no, psnr=np.float32(40), format=np.str_("ht"))
    assert pets.info("a").format == "ht"
    with pytest.raises(corevault.InvalidArgument, match="True or False"):
        pets.put("a", photo(1), overwrite="no")


def test_no_more_files_are_decoded_at_once_than_there_are_cores(pets, monkeypatch):
    examine, running, most = pictures.decode_source, [], []

    def slowly(*arguments):
        running.append(None)
        most.append(len(running))
        time.sleep(0.05)
        running.pop()
        return examine(*arguments)

    monkeypatch.setattr(pictures, "decode_source", slowly)
    with ThreadPoolExecutor(4 * core_count()) as pool:
        list(pool.map(lambda number: pets.put(str(number), b"text"), range(4 * core_count())))
    assert max(most) <= core_count()


def test_a_dataset_survives_pickling_and_a_fork(pets):
    pets.put("a", photo())
    pixels = pets.get("a")
    assert np.array_equal(pickle.loads(pickle.dumps(pets)).get("a"), pixels)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: pets.put("b", pets.get("a"), exact=True)
    )
    child.start()
    child.join()
    assert np.array_equal(pets.get("b"), pixels)


def test_status_and_upkeep(vault, pets):
    pets.put("a", photo())
    status = vault.status()
    assert (status.privacy, status.needed, len(status.stores)) == ("encrypted", 3, 5)
    assert (status.can_lose, status.can_lose_sites, status.writable, status.packs) == (2, 0, True, 1)
    assert vault.verify().sound
    assert vault.repair(quick=True).packs == 1


def test_tokens(vault):
    new = vault.create_token("read", "pets", expires_in=60, name="loader")
    assert new.info in vault.tokens()
    assert (new.info.scopes, new.info.datasets, new.info.name) == (["read"], ["pets"], "loader")
    assert vault.revoke_token(new.info.id).revoked
    with pytest.raises(corevault.NotFound):
        vault.revoke_token(new.token)
