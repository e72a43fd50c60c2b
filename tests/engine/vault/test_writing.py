"""Writes and reads while stores fail, and writes that fail."""

import gc
import itertools
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest

import corevault
from corevault_engine.catalog import journal
from corevault_engine.images import sources
from corevault_engine.limits import MAX_FILE_BYTES
from corevault_engine.settings import PRIVACY_MODELS
from corevault_engine.vault import ingest, reading, writing
from corevault_engine.vault.changes import Put
from corevault_engine.vault.shards import Shards
from tests.engine.vault import rig
from tests.engine.vault.rig import HOUR, age, blob, contents, cut_off, fill, meanwhile
from tests.samples import encoded, photo, psnr, write_folder


@pytest.mark.parametrize("privacy", PRIVACY_MODELS)
@pytest.mark.parametrize("mode", ["dead", "lying"])
def test_any_two_stores_may_fail(vault, faults, stores, mode):
    expected = fill(vault, "a", "b", size=60_000)
    for pair in itertools.combinations(stores, 2):
        faults.set(mode, *pair)
        with corevault.connect(vault._engine.config.folder) as fresh:
            assert contents(fresh) == expected
        faults.clear()


@pytest.mark.parametrize("privacy", ["encrypted", "half-open"])
def test_two_frozen_stores_hold_up_no_read(vault, faults, stores):
    expected = fill(vault, "a")
    faults.set("frozen", *stores[:2])
    with corevault.connect(vault._engine.config.folder) as fresh:
        assert contents(fresh) == expected


@pytest.mark.parametrize("mode", ["dead", "frozen", "lying"])
def test_with_three_failed_stores_a_read_says_which(vault, data, faults, stores, impatient, mode):
    fill(vault, "a")
    faults.set(mode, *stores[::2])
    with pytest.raises(corevault.Unavailable, match="Only 2 of 5") as refusal:
        data.download("a")
    assert [str(store) in str(refusal.value) for store in stores] == [True, False, True, False, True]


def test_a_scan_waits_out_one_deadline_and_no_more(vault, faults, stores, impatient):
    for name in range(3 * reading.READ_THREADS):
        fill(vault, str(name))
    faults.set("frozen", *stores[:3])
    spy = mock.patch.object(reading, "read_run", wraps=reading.read_run)
    with spy as reads, pytest.raises(corevault.Unavailable):
        contents(vault)
    assert reads.call_count <= reading.READ_THREADS


def test_a_frozen_store_degrades_a_write(vault, data, faults, stores, impatient):
    faults.set("frozen", stores[0])
    assert data.put("a", blob(1)).degraded
    faults.clear()
    assert not data.put("b", blob(2)).degraded


def test_a_write_on_three_stores_is_refused_and_frees_its_name(vault, data, faults, stores):
    faults.set("dead", *stores[:2])
    with pytest.raises(corevault.Unavailable, match="Only 3 of 5 stores took the write"):
        data.put("a", blob(1))
    faults.clear()
    assert not any(map(rig.shard_files, stores))
    assert data.put("a", blob(2)).outcome == "stored"


def test_stores_that_only_pretend_to_write_are_found_out(vault, faults, stores):
    faults.set("forgetful", *stores[:2])
    expected = fill(vault, "a")
    assert contents(vault) == expected
    assert [store.missing for store in vault.verify(quick=True).stores] == [1, 1, 0, 0, 0]


def test_a_killed_put_can_be_rerun_at_once_but_not_with_other_content(vault, data):
    with cut_off():
        data.put("a", blob(1))
    with pytest.raises(corevault.Conflict, match="under way"):
        data.put("a", blob(2))
    assert data.put("a", blob(1)).outcome == "stored"


CHANGES = {
    "put": lambda data, seed: data.put("a", blob(seed), f"put {seed}", {"seed": seed}, overwrite=True),
    "same": lambda data, _: data.put("a", blob("a"), "old", overwrite=True),
    "relabel": lambda data, seed: data.relabel("a", f"relabel {seed}"),
    "delete": lambda data, _: data.delete("a"),
}


@pytest.mark.parametrize("later", CHANGES)
@pytest.mark.parametrize("failed", ["put", "relabel", "delete"])
def test_a_failed_write_never_undoes_a_later_one(vault, data, tmp_path, failed, later):
    fill(vault, "a")
    with cut_off():
        CHANGES[failed](data, 1)
    age(vault, HOUR)
    CHANGES[later](data, 2)
    expected = {"a": (blob(1), "relabel 2")} if (failed, later) == ("put", "relabel") else contents(vault)
    assert rig.recovered_contents(vault, tmp_path / "new") == expected
    vault.compact(now=True)
    assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == expected


def test_a_failed_put_takes_effect_whole_under_a_later_label(vault, data, tmp_path):
    data.put("a", blob(0), "old", {"seed": 0})
    with cut_off():
        CHANGES["put"](data, 1)
    age(vault, HOUR)
    data.relabel("a", "new")
    _, other = rig.recover(vault, tmp_path / "new")
    vault.compact()
    for dataset in (data, other.dataset(rig.DATASET)):
        info = dataset.info("a")
        assert (dataset.download("a"), info.metadata, info.label) == (blob(1), {"seed": 1}, "new")


def test_a_failed_deletion_is_not_adopted_under_a_relabelling_in_flight(vault, data):
    fill(vault, "a")
    with cut_off():
        data.delete("a")
    age(vault, HOUR)
    with meanwhile(Shards, "write", vault.compact):
        data.relabel("a", "new")
    vault.compact()
    assert contents(vault) == {"a": (blob("a"), "new")}


def test_a_slow_clock_cannot_commit_a_deletion_that_was_passed_over(vault, data, tmp_path):
    fill(vault, "a")

    def relabel_by_a_later_clock():
        with mock.patch.object(time, "time", return_value=time.time() + HOUR):
            corevault.connect(vault._engine.config.folder).dataset(rig.DATASET).relabel("a", "new")

    with meanwhile(Shards, "write", relabel_by_a_later_clock):
        data.delete("a")
    assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == {}


def test_a_clock_that_goes_back_changes_no_order(vault, data, tmp_path):
    fill(vault, "a", "b")
    with mock.patch.object(journal.time, "time_ns", return_value=0):
        data.put("a", blob(1), overwrite=True)
        data.delete("b")
    assert rig.recovered_contents(vault, tmp_path / "new") == {"a": (blob(1), None)}


def write_beside_another(folder, own, start, won):
    with corevault.connect(folder) as vault:
        data = vault.dataset(rig.DATASET)
        start.wait()
        for number in range(12):
            data.put(f"{own}-{number}", blob(number))
            try:
                data.put(f"contested-{number}", blob(own))
                won.put((f"contested-{number}", own))
            except corevault.Conflict:
                pass
            if number % 5 == 4:
                vault.compact(now=True)


@pytest.mark.parametrize("catalog", ["sqlite", "postgres"])
def test_two_processes_write_and_compact_one_vault(make_vault, request, tmp_path, catalog):
    vault = make_vault(
        catalog=request.getfixturevalue(catalog).new_database() if catalog == "postgres" else None
    )
    context = multiprocessing.get_context("fork")
    start, won = context.Barrier(2), context.SimpleQueue()
    writers = [
        context.Process(target=write_beside_another, args=(vault._engine.config.folder, own, start, won))
        for own in "xy"
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0]
    winners = {name: (blob(own), None) for name, own in (won.get() for _ in range(12))}
    assert won.empty()
    expected = {f"{own}-{number}": (blob(number), None) for own in "xy" for number in range(12)} | winners
    assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == expected
    assert vault.verify().sound


def test_threads_share_packs_and_each_gets_its_own_outcome(vault, data):
    fill(vault, "taken")

    def put(name):
        try:
            return data.put(name, blob(1)).name
        except corevault.Conflict:
            return None

    names = [str(number) for number in range(40)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(put, [*names, "taken"])) == [*names, None]
    assert len(contents(vault)) == 41
    assert vault.status().packs < 41


def test_a_put_leaves_nothing_for_the_cycle_collector(make_vault, tmp_path):
    pets = make_vault().dataset("pets")
    pets.put("taken.png", photo(1))
    files = {"cut.png": encoded(photo(2))[:999], "taken.png": encoded(photo(3)), "new.png": encoded(photo(4))}
    folder = write_folder(tmp_path / "in", files)
    (folder / "dangling.png").symlink_to("nowhere")
    gc.collect()
    gc.disable()
    try:
        with pytest.warns(UserWarning, match="3 refused"):
            assert pets.put_folder(folder).cores == 1
        assert not [found for found in gc.get_objects() if type(found) is Put and found.dataset == "pets"]
    finally:
        gc.enable()


def test_small_files_on_a_slow_disk_are_read_on_other_threads(make_vault, monkeypatch):
    load, readers = sources.load, []

    def slowly(*arguments):
        time.sleep(0.01)
        readers.append(threading.current_thread())
        return load(*arguments)

    monkeypatch.setattr(sources, "load", slowly)
    monkeypatch.setattr(ingest, "TASK_ITEMS", 2)
    assert make_vault().dataset("d").put_many((f"{n}.txt", b"text") for n in range(8)).attachments == 8
    assert [reader is threading.current_thread() for reader in readers] == [True] * 2 + [False] * 6


def test_one_stall_does_not_pass_for_a_slow_disk(make_vault, monkeypatch):
    clock = itertools.chain([0.0], itertools.repeat(3 * ingest.SLOW_READ_SECONDS))
    monkeypatch.setattr(ingest, "_seconds_waited", lambda: next(clock))
    monkeypatch.setattr(ingest, "TASK_ITEMS", 2)
    with mock.patch.object(ingest, "prepare", wraps=ingest.prepare) as on_threads:
        make_vault().dataset("d").put_many((f"{n}.txt", b"text") for n in range(40))
    assert 0 < on_threads.call_count <= 5


def test_sources_in_memory_are_freed_before_their_pack_is_written(make_vault):
    with mock.patch.object(writing, "write", wraps=writing.write) as write:
        report = make_vault().dataset("d").put_many((f"{n}.png", encoded(photo(n))) for n in range(3))
    assert report.cores == 3
    assert [put.item.source for put in write.call_args.args[1]] == [b""] * 3


OPTIONS = [{}, {"psnr": 45}, {"exact": True}, {"screen": True}, {"psnr": 50, "overwrite": True}]


def test_a_batch_may_be_overtaken_with_the_same_content(make_vault):
    data, file = make_vault().dataset("d"), encoded(photo())
    for number, (own, rival) in enumerate(itertools.product(OPTIONS, OPTIONS)):
        name, both = f"{number}.png", own | rival
        with meanwhile(writing, "write", partial(data.put, name, file, **rival)):
            assert not data.put_many([(name, file)], **own).refused
        assert (data.info(name).score is not None) == ("screen" in both)
        least = np.inf if "exact" in both else max(options.get("psnr", 40) for options in (own, rival))
        assert psnr(photo(), data.get(name)) >= least


def test_a_file_that_grows_past_the_limit_while_it_waits_is_refused(make_vault, tmp_path):
    def pairs():
        yield "log.txt", file
        os.truncate(file, MAX_FILE_BYTES + 1)

    (file := tmp_path / "log.txt").write_text("abc")
    with pytest.warns(UserWarning, match="the limit is 1 GiB"):
        assert make_vault().dataset("d").put_many(pairs()).attachments == 0
