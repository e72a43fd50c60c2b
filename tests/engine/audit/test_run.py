"""Sound vaults, however awkward, raise no alarm; and a broken audit says so."""

import itertools
import os
import secrets
import shutil
import threading

import pytest
from pydantic import TypeAdapter

from corevault_engine.audit import battery, randomness, sampling
from corevault_engine.audit.report import AuditReport, Finding
from corevault_engine.dispersal.layout import Layout
from corevault_engine.dispersal.sealing import PackCipher
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.protocol import StoreError
from tests.chance import redrawn_after_a_faint_alarm
from tests.engine.audit.vaults import fill, folder, shards
from tests.samples import photo

pytestmark = redrawn_after_a_faint_alarm


@pytest.mark.parametrize(
    ("privacy", "needed", "total"),
    [("encrypted", 3, 5), ("half-open", 3, 5), ("encrypted", 1, 1), ("encrypted", 1, 3), ("half-open", 4, 4),
     ("encrypted", 31, 32)],
)  # fmt: skip
def test_a_sound_vault_passes(make_vault, tmp_path, privacy, needed, total):
    stores = [tmp_path / f"disk-{number}" for number in range(total)]
    report = fill(make_vault(stores, needed=needed, privacy=privacy)).audit()
    assert (report.verdict, report.reasons, report.broken) == ("no leak detected", [], False)
    assert [store.shards for store in report.stores] == [1] * total
    assert (report.content.nmi is None) == (total == 1)
    assert report.exposure.shared_sites == ([list(range(1, total + 1))] if total > 1 else [])


def test_300_small_photographs_get_a_verdict_and_cores_stay_outside_it(make_vault):
    vault = make_vault()
    for format, seeds in (("tt", range(150)), ("ht", range(150, 300))):
        images = ((f"patient-{seed}.png", photo(seed, 32, 32), "melanoma") for seed in seeds)
        vault.dataset("clinic").put_many(images, format=format)
    report = vault.audit(cores=True)
    assert report.verdict == "no leak detected"
    assert report.content.reassembly is None
    assert report.own_cores.reassembly.by_contraction > 0.5

    adapter = TypeAdapter(AuditReport)
    text = adapter.dump_json(report).decode()
    assert adapter.validate_json(text) == report
    key = vault._engine.current_key().secret.hex()
    assert not [
        word for word in ("clinic", "patient", "melanoma", key, shards(vault, 0)[0].name) if word in text
    ]


def test_too_little_data_is_inconclusive(make_vault):
    vault = make_vault()
    assert vault.audit(cores=True).verdict == "inconclusive"
    vault.dataset("notes").put("a.txt", b"hello")
    report = vault.audit(cores=True)
    assert (report.verdict, report.own_cores) == ("inconclusive", None)
    assert "a verdict takes" in report.reasons[0]


def test_leftovers_copies_and_retired_packs_raise_no_alarm(make_vault):
    vault = fill(fill(make_vault()), first=8)
    vault.dataset("clinic").delete("patient-0.png")
    assert vault.compact().retired
    here, shard = folder(vault, 0), max(shards(vault, 0), key=lambda path: path.stat().st_size)
    data, marker = shard.read_bytes(), (here / "corevault-marker").read_bytes()
    for content in (data, data, data[:5000], data[:5], b"", bytes(9000), data[:4096] + bytes(4096)):
        (here / f"{shard.name[:48]}.{secrets.token_hex(8)}.partial").write_bytes(content)
    for content in (marker, marker[:100]):
        (here / f"corevault-marker.{secrets.token_hex(8)}.partial").write_bytes(content)
    shutil.copy(shard, folder(vault, 1))
    shutil.copytree(folder(fill(make_vault(), 1), 0), folder(vault, 2) / "another-vault")
    report = vault.audit()
    assert report.verdict == "no leak detected"
    assert [store.strays for store in report.stores] == [8, 1, 2, 0, 0]


def test_damage_is_no_leak(make_vault):
    vault = fill(make_vault())
    os.truncate(shards(vault, 0)[0], 20)
    os.truncate(folder(vault, 1) / "corevault-marker", 150)
    shards(vault, 2)[0].unlink()
    assert vault.audit().verdict == "no leak detected"


@pytest.mark.parametrize(("privacy", "away"), [("encrypted", 1), ("encrypted", 5), ("half-open", 3)])
def test_stores_that_are_away_leave_it_inconclusive(make_vault, privacy, away):
    vault = fill(make_vault(privacy=privacy))
    for position in range(away):
        shutil.rmtree(folder(vault, position))
    folder(vault, 0).mkdir()  # a mount point without its disk
    report = vault.audit(cores=True)
    assert report.verdict == "inconclusive"
    assert [bool(store.problem) for store in report.stores] == [position < away for position in range(5)]
    assert "Store 1 could not be examined" in report.reasons[0]


def test_a_frozen_store_is_not_waited_for(make_vault, monkeypatch):
    vault, thaw = fill(make_vault()), threading.Event()
    monkeypatch.setattr(sampling, "GREETING_SECONDS", 1)
    monkeypatch.setattr(vault._engine.stores[4], "read", lambda *_: thaw.wait(100))
    report = vault.audit()
    thaw.set()
    assert report.verdict == "inconclusive"
    assert "no answer" in report.stores[4].problem


def test_a_stray_that_cannot_be_read_is_not_passed_over(make_vault, monkeypatch):
    vault, read = fill(make_vault()), FolderStore.read
    (folder(vault, 0) / "locked").write_bytes(b"x")

    def refusing(self, name, *span):
        if name == "locked":
            raise StoreError("permission denied")
        return read(self, name, *span)

    monkeypatch.setattr(FolderStore, "read", refusing)
    assert vault.audit().verdict == "inconclusive"


def test_a_store_that_lies_about_sizes_cannot_stop_the_audit(make_vault, monkeypatch):
    vault = fill(make_vault())
    for position, size in enumerate((10**400, -1)):
        lies = [listed._replace(size=size) for listed in vault._engine.stores[position].list()]
        monkeypatch.setattr(vault._engine.stores[position], "list", lies.copy)
    assert vault.audit().verdict == "no leak detected"


def test_thousands_of_tiny_packs_cost_a_bounded_number_of_reads(make_vault, tmp_path, monkeypatch):
    vault = make_vault([tmp_path / name for name in "abc"], needed=2)
    key, layout = vault._engine.current_key(), Layout.holding(vault._engine.scheme, 1)
    for _ in range(2000):
        cipher = PackCipher(key, os.urandom(16), layout)
        for position, shard in enumerate(cipher.disperse([b"x"])):
            (folder(vault, position) / cipher.shard_names[position]).write_bytes(shard)
    reads, read = itertools.count(), FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda *arguments: (next(reads), read(*arguments))[1])
    report = vault.audit()
    assert report.verdict == "no leak detected"
    assert [store.shards for store in report.stores] == [2000] * 3
    assert next(reads) < 3 * 70
    assert report.exposure.linked_by_size == pytest.approx(1 / 2000)


def test_the_controls_trip_every_test_but_nmi_passes_bare_cores(make_vault):
    report = make_vault().audit()
    bare, careless, noise = ({f.test for f in control.findings if f.leak} for control in report.controls)
    assert bare | careless == {finding.test for finding in report.content.findings}
    assert "NMI" not in bare
    assert not noise
    assert report.bare_cores.reassembly.by_contraction > 0.9 > 0.6 > report.bare_cores.reassembly.by_shape


@pytest.mark.parametrize(
    ("module", "function", "stub"),
    [
        (randomness, "parity", Finding("parity linkage", "blind", 1.0)),
        (battery, "signatures", Finding("file signatures", "jumpy", 0.0)),
    ],
)
def test_a_test_that_is_blind_or_jumpy_breaks_the_audit(make_vault, monkeypatch, module, function, stub):
    monkeypatch.setattr(module, function, lambda _: stub)
    report = fill(make_vault()).audit()
    assert (report.broken, report.verdict) == (True, "inconclusive")
    assert "The audit is broken" in report.reasons[0]
