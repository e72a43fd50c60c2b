"""A reader written from docs/format.md alone, with none of the engine's code, opens a vault."""

import hashlib
import hmac
import json
import struct
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

import corevault
from tests.samples import photo

SEALED = 32_796


def field_product(a, b):
    product = 0
    for _ in range(8):
        product ^= a * (b & 1)
        a, b = (a << 1) ^ (0x11D * (a >> 7)), b >> 1
    return product


TIMES = np.array([[field_product(a, b) for b in range(256)] for a in range(256)], np.uint8)
INVERSE = (TIMES == 1).argmax(axis=1)


def derive(key, purpose, context=b"", length=32):
    return HKDFExpand(hashes.SHA256(), length, f"corevault {purpose}\0".encode() + context).derive(key)


def package(pieces, k):
    """Gauss-Jordan elimination on the rows of the positions at hand."""
    rows = [
        np.array([*(j == i if i < k else INVERSE[i ^ j] for j in range(k)), *piece], np.uint8)
        for i, piece in pieces.items()
    ]
    for j in range(k):
        pivot = rows.pop(next(at for at in range(j, k) if rows[at][j]))
        pivot = TIMES[INVERSE[pivot[j]], pivot]
        rows = [row ^ TIMES[row[j], pivot] for row in rows]
        rows.insert(j, pivot)
    return b"".join(row[k:].tobytes() for row in rows)


def unwrap(package):
    mask = hashlib.sha256(package[:-32]).digest()
    key = bytes(a ^ b for a, b in zip(package[-32:], mask, strict=True))
    return AESGCM(key).decrypt(bytes(12), package[:-32], None)


def unseal(key, shard, secret):
    for block, start in enumerate(range(0, len(shard), SEALED)):
        nonce, body = shard[start : start + 12], shard[start + 12 : start + SEALED]
        bound = struct.pack("<IB", block, start + SEALED >= len(shard))
        if secret:
            yield AESGCM(key).decrypt(nonce, body, bound)
        else:
            yield body[:-16] + AESGCM(key).decrypt(nonce, body[-16:], bound + body[:-16])


def read_packs(stores, key_file):
    lines = [(store / "corevault-marker").read_bytes().splitlines() for store in stores]
    markers = [json.loads(body) for body, _ in lines]
    vault, privacy, k, [key_id] = (markers[0][name] for name in ("vault", "privacy", "needed", "keys"))
    if privacy == "encrypted":
        key = bytes.fromhex(json.loads(key_file.read_text())["keys"][0])
    elif privacy == "half-open":
        key = unwrap(package({m["position"]: bytes.fromhex(m["shares"][key_id]) for m in markers}, k))[:32]
    else:
        key = bytes.fromhex(vault) * 2
    assert derive(key, "id", length=8).hex() == key_id
    for body, macs in lines:
        assert json.loads(macs) == {key_id: hmac.digest(derive(key, "marker"), body, "sha256").hex()}

    packs = defaultdict(dict)
    for store, marker in zip(stores, markers, strict=True):
        position = bytes([marker["position"]])
        for shard in store.glob("?" * 64):
            pack_id = AESSIV(derive(key, "name", position, 64)).decrypt(bytes.fromhex(shard.name), None)
            seal = derive(key, "seal", pack_id + position)
            packs[pack_id][position[0]] = list(unseal(seal, shard.read_bytes(), privacy != "open"))
    for shards in packs.values():
        packages = (
            package(dict(zip(shards, row, strict=True)), k) for row in zip(*shards.values(), strict=True)
        )
        yield vault, b"".join(packages if privacy == "open" else map(unwrap, packages))


def read_vault(stores, key_file):
    entries, deleted = defaultdict(list), defaultdict(int)
    for vault, pack in read_packs(stores, key_file):
        start, length = struct.unpack_from("<QQ", pack)
        listed, tombstones = json.loads(zlib.decompress(pack[start : start + length]))
        for dataset, name, version, born, label, _, _, details, offset, size in listed:
            tag = hashlib.sha256(f"{vault}/{dataset}/{name}".encode()).hexdigest()[:32]
            entries[name, tag].append((version, born, label, details and pack[offset : offset + size]))
        for tag, version in tombstones:
            deleted[tag] = max(deleted[tag], version)
    found = {}
    for (name, tag), states in entries.items():
        version, _, label, _ = max(states)
        born = max(state[1] for state in states)
        if version > deleted[tag]:
            found[name] = label, next(record for _, at, _, record in states if record and at == born)
    return found


@pytest.mark.parametrize("privacy", ["encrypted", "half-open", "open"])
@pytest.mark.parametrize("positions", [(0, 1, 2), (1, 3, 4)])
def test_the_documented_format_is_the_stored_one(make_vault, monkeypatch, tmp_path, privacy, positions):
    monkeypatch.setenv("COREVAULT_KEY_FILE", str(tmp_path / "key"))
    vault, large = make_vault(privacy=privacy), np.random.default_rng(0).bytes(250_000)
    files = vault.dataset("files")
    files.put_many([("large", large), ("replaced", b"old"), ("gone", b"gone"), ("photo", photo(), "cat")])
    files.put("replaced", b"new", 7, overwrite=True)
    files.relabel("photo", "dog")
    files.delete("gone")

    stores = [Path(vault.status().stores[position].location) for position in positions]
    found = read_vault(stores, tmp_path / "key")
    label, record = found.pop("photo")
    assert found == {"large": (None, large), "replaced": (7, b"new")}
    assert (label, record[0]) == ("dog", 0)
    assert np.array_equal(corevault.codec.decode(record[1:]), files.get("photo"))
