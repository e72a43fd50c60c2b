"""What the stores hold, and what they can do to a read."""

import json
import shutil
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare

import corevault
from tests.samples import encoded, photo, psnr

MARKER = "corevault-marker"
MODELS = ["encrypted", "half-open", "open"]


def folders(vault):
    return [Path(store.location) for store in vault.status().stores]


def shards(folder):
    return sorted(path for path in folder.iterdir() if path.name != MARKER)


def fill(vault, count=8):
    photos = vault.dataset("patients")
    photos.put_many((f"secret-name-{n}.png", photo(n, 200, 300), "secret-label") for n in range(count))
    return photos


def reopen(vault):
    return corevault.connect(vault._backend.location)


def assert_whole(vault, count=8):
    with reopen(vault) as fresh:
        photos = fresh.dataset("patients")
        scanned = {sample.name: sample.pixels for sample in photos.scan()}
        for n in range(count):
            assert psnr(photo(n, 200, 300), scanned[f"secret-name-{n}.png"]) >= 40
        assert np.array_equal(photos.get("secret-name-0.png"), scanned["secret-name-0.png"])


def looks_random(data):
    counts = np.bincount(np.frombuffer(data, np.uint8), minlength=256)
    return chisquare(counts).pvalue > 1e-9 and len(zlib.compress(data)) > len(data)


@pytest.mark.parametrize("privacy", MODELS)
def test_only_an_open_vault_shows_its_stores_anything(make_vault, privacy):
    vault = make_vault(privacy=privacy)
    photos = fill(vault)
    photos.put("blank.bmp", encoded(np.zeros((300, 300), np.uint8), "BMP"), metadata={"secret-key": "secret"})
    photos.put("notes.txt", b"secret notes " * 1000)
    photos.delete("secret-name-0.png")
    for folder in folders(vault):
        held = [path.read_bytes() for path in shards(folder)]
        assert len(held) == 4
        assert all(len(bytes.fromhex(path.name)) == 32 for path in shards(folder))
        assert all(map(looks_random, held)) == (privacy != "open")
        marker = (folder / MARKER).read_bytes()
        assert b"secret" not in marker
        assert json.loads(marker.splitlines()[0]).keys() == {
            "format", "vault", "privacy", "needed", "total", "position", "keys", "shares", "share_hashes",
        }  # fmt: skip
    everything = b"".join(path.read_bytes() for folder in folders(vault) for path in shards(folder))
    assert (b"secret" in everything) == (privacy == "open")


@pytest.mark.parametrize("privacy", MODELS)
def test_any_two_folders_can_go(make_vault, privacy):
    vault = make_vault(privacy=privacy)
    fill(vault)
    for gone in combinations(folders(vault), 2):
        moved = [folder.rename(folder.with_suffix(".away")) for folder in gone]
        assert_whole(vault)
        for folder, away in zip(gone, moved, strict=True):
            away.rename(folder)


@pytest.mark.parametrize("privacy", MODELS)
def test_two_of_five_buckets_can_go(make_vault, minio, privacy):
    stores = [minio.new_store() for _ in range(5)]
    vault, client = make_vault(stores, privacy=privacy), minio.client()
    fill(vault)
    for store in stores[0], stores[2]:
        bucket = store.partition("?")[0].rpartition("/")[2]
        for found in client.list_objects(bucket):
            client.remove_object(bucket, found.object_name)
        client.remove_bucket(bucket)
    assert_whole(vault)
    assert [store.problem for store in vault.status().stores] == ["no such bucket", None] * 2 + [None]


def flip_bits(path, _):
    data = bytearray(path.read_bytes())
    data[50::1000] = bytes(byte ^ 1 for byte in data[50::1000])
    path.write_bytes(data)


def truncate(path, _):
    path.write_bytes(path.read_bytes()[:100])


def swap(path, other):
    shutil.copyfile(other, path)


@pytest.mark.parametrize("privacy", MODELS)
@pytest.mark.parametrize("harm", [flip_bits, truncate, swap])
def test_harmed_shards_never_give_wrong_pixels(make_vault, privacy, harm):
    vault = make_vault(privacy=privacy)
    fill(vault)
    paths = [shards(folder)[0] for folder in folders(vault)]
    harm(paths[0], paths[4])
    harm(paths[1], paths[3])
    assert_whole(vault)
    harm(paths[2], paths[3])
    with pytest.raises(corevault.Unavailable, match="Only 2 of 5 stores gave a good shard") as raised:
        list(vault.dataset("patients").scan())
    assert str(raised.value).count("the shard is damaged") == 3


def test_two_packs_swapped_in_every_store_are_refused(make_vault):
    vault = make_vault()
    files = vault.dataset("files")
    files.put("a", b"first")
    files.put("b", b"other")
    for folder in folders(vault):
        first, second = shards(folder)
        contents = first.read_bytes(), second.read_bytes()
        first.write_bytes(contents[1])
        second.write_bytes(contents[0])
    with pytest.raises(corevault.Unavailable, match="Only 0 of 5"):
        files.download("a")
