"""Fuzz one parser with atheris: python -m benchmarks.fuzz TARGET FOLDER [-max_total_time=60]

FOLDER keeps the corpus and any crashing input. Further options go to libFuzzer. A parser may return
or raise corevault's own errors; anything else, a hang or 2 GB of memory is a finding.
"""

import argparse
import random
import re
import struct
import sys
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["corevault_engine"], exclude=["corevault_engine.codec"]):
    from corevault_engine.catalog import journal
    from corevault_engine.catalog.database import Catalog
    from corevault_engine.catalog.entries import Details, Entry, Tombstone
    from corevault_engine.dispersal.keys import Key
    from corevault_engine.dispersal.layout import Layout
    from corevault_engine.dispersal.marker import read_marker, shared_keys, write_marker
    from corevault_engine.dispersal.scheme import Scheme
    from corevault_engine.dispersal.sealing import PackCipher
    from corevault_engine.errors import Corrupt, NewerFormat, TooLarge
    from corevault_engine.vault import packing

VAULT, KEY = "ab" * 16, Key(bytes(32))
JSON_VALUE = re.compile(rb'"[^"]*"|[-.\d]+|null|true|\{[^{}]*\}')
ODD_VALUES = (
    *("0", "-1", "1", "2", "33", "1.0", "1e999", "NaN", str(1 << 62), str(1 << 64), "true", "null"),
    *('""', '"a.png"', '"\\u0000"', '"\\ud800"', "[]", "[[]]", "{}", '{"a": 1}'),
)


def marker(_):
    """A forged marker beside two sound ones must neither hide the key nor pass for the signed one."""
    scheme = Scheme(VAULT, "half-open", 2, 3)
    seeds = [write_marker(scheme, position, [KEY]) for position in range(3)]
    sound = [read_marker(seed) for seed in seeds]

    def check(data):
        with suppress(Corrupt, NewerFormat):
            found = read_marker(data)
            assert not found.signed_by([KEY]) or found.body in [marker.body for marker in sound]
            assert shared_keys(scheme, [*sound[:2], found]) == [KEY]
            shared_keys(found.scheme, [found, found])

    return seeds, check


def manifest(folder):
    """Whatever parses must also fit the catalog. Inputs that start with "[" are compressed first."""
    details = Details("cores", "tt", (4, 4, 3), "uint8", 1, 40.0, 41.5, 99, "00" * 16, True, 0.5)
    entry = Entry("d", "a.png", 2, 1, "cat", {"n": [1, None]}, "metadata.csv", details)
    records = [
        (entry, b"record"),
        (entry._replace(name="c"), b"x"),
        (entry._replace(name="b", details=None, label=3), b""),
    ]
    pack = b"".join(packing.build_pack(records, [Tombstone("00" * 16, 3)])[0])
    start, _ = struct.unpack_from("<QQ", pack)
    (folder / "catalog.db").unlink(missing_ok=True)
    catalog = Catalog(folder / "catalog.db")
    catalog.create(VAULT, KEY.id)

    def check(data):
        if data.startswith(b"["):
            text = zlib.compress(data, 0)
            data = struct.pack("<QQ", start, len(text)) + pack[16:start] + text
        with suppress(Corrupt):
            found = packing.read_manifest(lambda start, stop: data[start:stop], len(data))
            with catalog.reading() as connection:  # and so never committed
                journal.adopt(connection, journal.reserve(connection, {}, 1)[0], found, 0)

    return [pack, zlib.decompress(pack[start:])], check


def shard(_):
    """No piece that differs from the true one is accepted, in any privacy model."""
    schemes = [Scheme(VAULT, privacy, 3, 5) for privacy in ("encrypted", "open")]
    ciphers = [PackCipher(KEY, bytes(16), Layout.holding(scheme, 100)) for scheme in schemes]
    seeds = [cipher.disperse([b"content"])[4] for cipher in ciphers]
    true = [cipher.unseal(4, range(1), seed) for cipher, seed in zip(ciphers, seeds, strict=True)]

    def check(data):
        for cipher, pieces in zip(ciphers, true, strict=True):
            assert cipher.unseal(4, range(2), data) in ({}, pieces)
            assert not cipher.unseal(3, range(2), data)
        KEY.pack_id(data[:80].decode("utf-8", "surrogateescape"), 0)

    return seeds, check


def codec(_):
    """Numba's kernels give libFuzzer no coverage, so this mutates blindly."""
    from corevault_engine import codec
    from tests.samples import photo

    images = photo(0, 8, 8), photo(1, 40, 56), photo(2, 33, 17)[..., 0].copy()
    seeds = [
        codec.encode(image, psnr, format) for image in images for psnr in (25, 45) for format in ("tt", "ht")
    ]
    codec.decode_many(seeds)

    def check(data):
        with suppress(Corrupt, NewerFormat, TooLarge):
            codec.decode(data)

    return seeds, check


def mutate(seeds, data, max_size, number):
    """Often starts again from a sound input, as the parsers' native parts give no coverage to steer by.

    Changing bytes seldom leaves JSON valid, so there a few values become odd ones instead.
    """
    rng = random.Random(number)
    data = rng.choice([data, rng.choice(seeds)])
    if not data.startswith((b"[", b"{")) or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    for _ in range(rng.randint(1, 3)):
        if values := list(JSON_VALUE.finditer(data)):
            start, stop = rng.choice(values).span()
            data = data[:start] + rng.choice(ODD_VALUES).encode() + data[stop:]
    return data[:max_size]


TARGETS = {target.__name__: target for target in (marker, manifest, shard, codec)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path)
    options, rest = parser.parse_known_args()
    corpus = options.folder / options.target
    corpus.mkdir(parents=True, exist_ok=True)
    seeds, check = TARGETS[options.target](options.folder)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    defaults = [
        f"-artifact_prefix={options.folder}/{options.target}-",
        "-max_total_time=60",
        "-timeout=30",
        "-len_control=0",
    ]
    atheris.Setup(
        [sys.argv[0], *defaults, *rest, str(corpus)],
        atheris.instrument_func(check),
        custom_mutator=partial(mutate, seeds),
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
