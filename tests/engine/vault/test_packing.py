import json
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corevault_engine.catalog.entries import Details, Entry, Tombstone
from corevault_engine.descriptions import clean_metadata
from corevault_engine.errors import Corrupt
from corevault_engine.limits import MAX_METADATA_DEPTH
from corevault_engine.vault import packing

DETAILS = Details("cores", "tt", (4, 4, 3), "uint8", 1, 40.0, 41.5, 99, "00" * 16, True, 0.5)
ENTRY = Entry("d", "a.png", 2, 1, "cat", {}, None, DETAILS)

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


def read(pack):
    return packing.read_manifest(lambda start, stop: pack[start:stop], len(pack))


def assert_comes_back(entry):
    parts, manifest = packing.build_pack([(entry, b"record")], [Tombstone("tag", 3)])
    assert repr(read(b"".join(parts) + bytes(50))) == repr(manifest)  # which tells 1 from 1.0 and True


@settings(max_examples=50)
@given(st.text(), st.none() | st.text() | st.integers(-(2**63) + 1, 2**63 - 1), values)
def test_whatever_a_put_accepts_comes_back(name, label, value):
    assert_comes_back(ENTRY._replace(name=name, label=label, metadata=clean_metadata({"key": value})))


def test_the_deepest_metadata_and_the_longest_numbers_come_back():
    nested = [10**4300 - 1, -(10**4300 - 1), 5e-324]
    for _ in range(MAX_METADATA_DEPTH - 2):
        nested = [nested]
    assert_comes_back(ENTRY._replace(metadata=clean_metadata({"key": nested})))


@pytest.mark.parametrize(
    "forged",
    [
        {"version": 1 << 63},
        {"born": 3},
        {"born": -1},
        {"label": [1]},
        {"name": "\ud800"},
        {"details": DETAILS._replace(source_size=1 << 62)},
        {"details": DETAILS._replace(kind="other")},
    ],
)
def test_values_that_the_catalog_cannot_hold_are_corrupt(forged, monkeypatch):
    monkeypatch.setattr(packing, "to_json", lambda value: json.dumps(value).encode())  # a forger's
    with pytest.raises(Corrupt):
        read(b"".join(packing.build_pack([(ENTRY._replace(**forged), b"record")], [])[0]))


def test_every_truncation_is_corrupt():
    pack = b"".join(packing.build_pack([(ENTRY, b"record")], [])[0])
    for size in range(len(pack)):
        with pytest.raises(Corrupt):
            read(pack[:size])


def test_a_manifest_is_unpacked_only_up_to_the_limit(monkeypatch):
    text = zlib.compress(b"[[]," + b" " * 2000 + b"[]]")
    pack = struct.pack("<QQ", 16, len(text)) + text
    assert read(pack) == ([], [])
    monkeypatch.setattr(packing, "MAX_MANIFEST_BYTES", 1000)
    with pytest.raises(Corrupt):
        read(pack)
