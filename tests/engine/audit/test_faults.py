"""Each fault is planted in the real write path or in a real store, and the audit must catch it."""

import gzip
import io
import os
import secrets
import shutil

import numpy as np
import pytest

from corevault_engine.dispersal import erasure
from corevault_engine.dispersal.layout import NONCE_BYTES, SEAL_BYTES, SEALED_PIECE_BYTES, TAG_BYTES
from corevault_engine.dispersal.sealing import PackCipher
from tests.chance import redrawn_after_a_faint_alarm
from tests.engine.audit.vaults import alarms, fill, finding, folder, shards
from tests.samples import encoded, photo

pytestmark = redrawn_after_a_faint_alarm


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def nonces_from(monkeypatch, choose):
    """Seal with `choose(cipher, position, block)` as the nonce."""
    seal, fresh = PackCipher.seal, secrets.token_bytes

    def careless(self, position, block, piece):
        with monkeypatch.context() as patch:
            nonce = choose(self, position, block)
            patch.setattr(secrets, "token_bytes", lambda size: nonce or fresh(size))
            return seal(self, position, block, piece)

    monkeypatch.setattr(PackCipher, "seal", careless)


def test_skipped_sealing_is_caught_by_parity_though_every_byte_looks_random(make_vault, monkeypatch):
    monkeypatch.setattr(
        PackCipher, "seal", lambda _, __, ___, piece: os.urandom(NONCE_BYTES) + piece + os.urandom(TAG_BYTES)
    )
    report = fill(make_vault()).audit()
    assert report.verdict == "leak detected"
    assert alarms(report) - {"NMI"} == {"parity linkage"}


def test_sealing_before_erasure_coding_is_caught(make_vault, monkeypatch):
    def seal_then_split(self, pack):
        scheme, size = self.layout.scheme, self.layout.shard_size
        sealed = self.seal(0, 0, b"".join(pack).ljust(scheme.needed * size - SEAL_BYTES, b"\0"))
        return erasure.split(sealed, scheme.needed, scheme.total)

    monkeypatch.setattr(PackCipher, "disperse", seal_then_split)
    report = fill(make_vault()).audit()
    assert report.verdict == "leak detected"
    assert "parity linkage" in alarms(report)


def test_one_reused_nonce_is_caught(make_vault, monkeypatch):
    nonce = os.urandom(NONCE_BYTES)
    nonces_from(monkeypatch, lambda _, position, block: nonce if position == 3 and block < 2 else None)
    report = fill(make_vault()).audit()
    assert report.verdict == "leak detected"
    assert finding(report, "repeated nonces").leak
    assert finding(report, "repeated nonces").evidence.startswith("1 repeated")


def test_a_nonce_for_each_shard_is_caught_among_more_packs_than_are_sampled(make_vault, monkeypatch):
    monkeypatch.setattr("corevault_engine.audit.sampling.MAX_RUNS", 2)
    nonces_from(monkeypatch, lambda cipher, position, _: cipher.shard_names[position][:NONCE_BYTES].encode())
    vault = make_vault(needed=2)
    for first in range(3):
        fill(vault, 4, 4 * first)
    assert min(shard.stat().st_size for shard in shards(vault, 0)) > 2 * SEALED_PIECE_BYTES
    monkeypatch.setattr("random.sample", lambda starts, count: list(starts)[:count])
    assert "repeated nonces" in alarms(vault.audit())


def test_a_pack_written_in_the_clear_is_caught(make_vault, monkeypatch):
    monkeypatch.setattr(PackCipher, "disperse", lambda _, pack: [b"".join(pack)] * 5)
    report = fill(make_vault()).audit()
    assert {"NMI", "repeated blocks", "file signatures"} <= alarms(report)
    assert report.content.nmi.linkage.picked > 0.3
    assert report.vault_picture is None


@pytest.mark.parametrize(
    ("name", "content", "test", "said"),
    [
        ("old/ann-smith.png", encoded(photo()), "file signatures", "PNG in a stray object in store 2"),
        ("ann-smith.npy", npy(photo()), "file signatures", "NumPy array in a stray object in store 2"),
        ("ab" * 32, encoded(photo(), "JPEG"), "file signatures", "JPEG"),
        ("corevault-marker", encoded(photo()), "file signatures", "PNG"),
        ("x.partial", gzip.compress(os.urandom(5000)), "file signatures", "gzip"),
        ("ann-smith.csv", b"name,label\nann-smith.png,melanoma\nbo.png,none\n", "byte uniformity", "store 2"),
        ("ann-smith.raw", photo().tobytes(), "byte uniformity", "36,864 bytes"),
    ],
    ids=["png", "npy", "named like a shard", "named like the marker", "gzip", "labels", "raw pixels"],
)  # fmt: skip
def test_a_plain_file_in_a_store_is_caught_and_not_named(make_vault, name, content, test, said):
    vault = fill(make_vault())
    (folder(vault, 1) / name).parent.mkdir(exist_ok=True)
    (folder(vault, 1) / name).write_bytes(content)
    report = vault.audit()
    assert report.verdict == "leak detected"
    assert test in alarms(report)
    assert said in finding(report, test).evidence
    assert report.stores[1].strays == report.stores[1].strays_read == 1
    assert "ann-smith" not in repr(report)


def test_the_key_left_in_a_store_is_caught(make_vault):
    vault = fill(make_vault())
    shutil.copy(vault._engine.keyring.file, folder(vault, 0) / "backup")
    assert "corevault key" in finding(vault.audit(), "file signatures").evidence


def test_a_store_that_gathers_k_markers_of_a_half_open_vault_is_caught(make_vault):
    vault = fill(make_vault(privacy="half-open"))
    for position, verdict in ((1, "no leak detected"), (2, "leak detected")):
        shutil.copytree(folder(vault, position), folder(vault, 0) / f"backup-{position}")
        assert vault.audit().verdict == verdict


def test_leftovers_do_not_crowd_out_a_plain_file_in_an_otherwise_empty_vault(make_vault):
    vault = make_vault()
    for _ in range(500):
        name = f"{secrets.token_hex(24)}.{secrets.token_hex(8)}.partial"
        (folder(vault, 0) / name).write_bytes(os.urandom(100))
    (folder(vault, 0) / "cat.png").write_bytes(encoded(photo()))
    assert vault.audit().verdict == "leak detected"


def test_an_open_vault_is_caught_by_its_bytes_and_its_cores(make_vault):
    vault = make_vault(privacy="open")
    vault.dataset("pets").put_many((f"{seed}.png", photo(seed)) for seed in range(40))
    report = vault.audit()
    assert report.verdict == "leak detected"
    assert {"byte uniformity", "parity linkage", "trial contraction"} <= alarms(report)
    assert report.own_cores is None
    assert report.vault_picture is None


def test_an_open_vault_with_one_small_file_is_not_let_off_as_inconclusive(make_vault):
    vault = make_vault(privacy="open", needed=5)
    vault.dataset("notes").put("a.txt", b"hello")
    assert vault.audit().verdict == "leak detected"
