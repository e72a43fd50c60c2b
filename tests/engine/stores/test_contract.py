"""What every kind of store must do."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from corevault_engine.stores.locations import open_store
from corevault_engine.stores.protocol import NoSuchObject, StoreError
from tests.engine.stores.seaweed import Seaweed
from tests.engine.vault import rig


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory, aws_credentials):
    with Seaweed(tmp_path_factory.mktemp("seaweed"), aws_credentials) as server:
        yield server


@pytest.fixture(params=["folder", "minio", "seaweed"])
def location(request, tmp_path):
    """Each call gives the location of a part of the same new folder or bucket."""
    if request.param == "folder":
        return lambda part: str(tmp_path / "disk" / part)
    bucket = request.getfixturevalue(request.param).new_store()
    return lambda part: bucket.replace("?", f"/{part}?")


@pytest.fixture
def store(location, tmp_path):
    store = open_store(location("shards"), tmp_path)
    store.prepare()
    return store


def sizes(store):
    return {listed.name: listed.size for listed in store.list()}


def test_ranges(store):
    content = random.Random(0).randbytes(6 << 20)  # past the size at which clients start multipart uploads
    store.write("object", content)
    end = len(content)
    for start, length in ((0, 1), (5, 1000), (0, end), (end - 3, 3), (end - 3, 100), (end, 5), (end + 99, 5)):
        assert store.read("object", start, length) == content[start : start + length]
    store.write("empty", b"")
    assert store.read("empty", 0, 5) == b""


def test_an_object_is_replaced_listed_and_deleted(store):
    store.write("object", b"a longer one")
    store.write("object", b"short")
    store.prepare()
    (listed,) = store.list()
    assert listed[:2] == ("object", 5)
    assert abs(listed.modified - time.time()) < 600
    assert store.read("object", 0, 99) == b"short"
    store.delete("object"), store.delete("object")
    assert not sizes(store)
    with pytest.raises(NoSuchObject):
        store.read("object", 0, 1)
    assert not store.keeps_versions()


def test_a_store_that_is_not_there_does_not_look_empty(location, tmp_path):
    store = open_store(location("shards"), tmp_path)
    for call in (lambda: sizes(store), lambda: store.read("object", 0, 1)):
        with pytest.raises(StoreError) as failure:
            call()
        assert not isinstance(failure.value, NoSuchObject)


def test_any_text_can_be_in_its_location(location, tmp_path):
    store = open_store(location("day=1/a b+c&é~(1)%41,@:*"), tmp_path)
    store.prepare()
    store.write("object", b"content")
    assert store.read("object", 1, 3) == b"ont"
    assert sizes(store) == {"object": 7}


def test_neighbours_do_not_see_each_other(store, location, tmp_path):
    neighbour = open_store(location("shards-2"), tmp_path)
    neighbour.prepare()
    store.write("object", b"1"), neighbour.write("other", b"22")
    assert (sizes(store), sizes(neighbour)) == ({"object": 1}, {"other": 2})


def test_more_than_one_page_of_objects(store):
    expected = {f"{number:064x}": number % 7 + 1 for number in range(1050)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: store.write(name, bytes(expected[name])), expected))
    assert sorted(listed[:2] for listed in store.list()) == sorted(expected.items())


def test_a_vault_lives_on_it(make_vault, location, tmp_path):
    vault = make_vault([location(f"part-{number}") for number in range(3)], needed=2)
    expected = rig.fill(vault, "a", size=200_000) | rig.fill(vault, "b")
    assert not vault.rotate_key().left_behind
    assert vault.verify().sound
    assert rig.recovered_contents(vault, tmp_path / "new", rig.locations(vault)[1:]) == expected
