"""A vault against a dict, through every operation and store fault."""

import itertools
import os
import shutil
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import corevault
from corevault_engine.catalog import journal
from corevault_engine.settings import PRIVACY_MODELS
from corevault_engine.vault import packing
from tests.engine.vault import rig

NAMES = ("a", "b", "c")
names, labels, positions = st.sampled_from(NAMES), st.sampled_from([None, 1, "1", "x"]), st.integers(0, 4)
rarely = st.sampled_from([False, False, False, True])


class VaultAndDict(RuleBasedStateMachine):
    """A write that fails may still take effect, so each name has a set of possible states."""

    @initialize(privacy=st.sampled_from(PRIVACY_MODELS), entries=st.sampled_from([2, 4096]))
    def create(self, privacy, entries):
        self.cleanup = ExitStack()
        self.root = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.cleanup.enter_context(mock.patch.object(packing, "MAX_ENTRIES", entries))
        self.faults = self.cleanup.enter_context(rig.Faults())
        self.numbers = itertools.count()
        self.vault = corevault.create(self.new_path(), [self.new_path() for _ in range(5)], privacy=privacy)
        self.possible = {name: {state} for name, state in rig.fill(self.vault, *NAMES).items()}
        self.harmed = set()  # at most two positions, until the next full repair
        self.recovered_blind = False

    def teardown(self):
        if hasattr(self, "vault"):
            with self.cleanup:
                self.heal()
                self.recover()
                self.agrees()
                self.vault.close()

    def new_path(self):
        return self.root / str(next(self.numbers))

    @property
    def data(self):
        return self.vault.dataset(rig.DATASET)

    def change(self, name, write, effect, crash):
        """`effect` maps a state to the next."""
        after = {effect(state) for state in self.possible[name]}
        try:
            with mock.patch.object(journal, "commit", side_effect=rig.CutOff) if crash else nullcontext():
                write()
        except rig.CutOff:
            self.possible[name] |= after
        except corevault.Unavailable:
            assert self.harmed
            self.possible[name] |= after
        except corevault.NotFound:
            assert None in self.possible[name]
        except corevault.Conflict:
            assert rig.pack_rows(self.vault, "pending")
        else:
            self.possible[name] = after - {None} or after

    @rule(name=names, label=labels, size=st.sampled_from([1, 300, 100_000]), crash=rarely)
    def overwrite(self, name, label, size, crash):
        content = rig.blob(next(self.numbers), size + 8)
        write = lambda: self.data.put(name, content, label, overwrite=True)  # noqa: E731
        self.change(name, write, lambda _: (content, label), crash)

    @rule(name=names)
    def put(self, name):
        content = rig.blob(next(self.numbers))
        if name not in self.data:
            self.change(name, lambda: self.data.put(name, content), lambda _: (content, None), False)
        else:
            with pytest.raises(corevault.Conflict):
                self.data.put(name, content)

    @rule(name=names, label=labels, crash=rarely)
    def relabel(self, name, label, crash):
        self.change(name, lambda: self.data.relabel(name, label), lambda old: old and (old[0], label), crash)

    @rule(name=names, crash=rarely)
    def delete(self, name, crash):
        self.change(name, lambda: self.data.delete(name), lambda _: None, crash)

    def upkeep(self, operation):
        try:
            return operation()
        except corevault.Unavailable:
            assert self.harmed
        except corevault.Conflict:
            assert self.recovered_blind

    @rule(now=st.booleans(), wait=st.sampled_from([0, rig.HOUR, 2 * rig.DAY]))
    def compact(self, now, wait):
        rig.age(self.vault, wait)
        self.upkeep(lambda: self.vault.compact(now=now))

    @precondition(lambda self: self.vault._engine.scheme.privacy != "open")
    @rule()
    def rotate(self):
        self.upkeep(self.vault.rotate_key)

    @rule()
    def recover(self):
        report, recovered = rig.recover(self.vault, self.new_path())
        assert not report.lost.count
        self.vault.close()
        self.vault, self.recovered_blind = recovered, bool(self.harmed)

    @rule(
        position=positions, fault=st.sampled_from(["dead", "lying", "full", "forgetful", "wiped", "rotten"])
    )
    def harm(self, position, fault):
        if len(self.harmed | {position}) > 2:
            return
        self.harmed.add(position)
        store = rig.folders(self.vault)[position]
        if fault == "wiped":
            shutil.rmtree(store, ignore_errors=True)
        elif fault == "rotten":
            for shard in rig.shard_files(store) if store.exists() else ():
                rig.flip(shard)
        else:
            self.faults.set(fault, store)

    @rule()
    def repair(self):
        assert not self.vault.repair().lost.count

    @rule()
    def heal(self):
        self.faults.clear()
        config = self.vault._engine.config
        for store in set(config.stores) - set(config.file_systems):  # never seen since `recover`
            self.vault.replace_store(store, store)
        report = self.vault.repair()
        if report.unknown_packs:
            assert self.recovered_blind
            self.recover()
            report = self.vault.repair()
        assert report.sound
        assert self.vault.status().can_lose == 2
        self.harmed.clear()

    @rule(position=positions)
    def replace(self, position):
        assert not self.vault.replace_store(rig.folders(self.vault)[position], self.new_path()).lost.count

    @invariant()
    def agrees(self):
        found = rig.contents(self.vault)
        assert found.keys() <= set(NAMES)
        for name in NAMES:
            assert found.get(name) in self.possible[name]


TestVaultAndDict = VaultAndDict.TestCase
TestVaultAndDict.settings = settings(
    max_examples=int(os.environ.get("MODEL_EXAMPLES", 12)),
    stateful_step_count=25,
    suppress_health_check=[HealthCheck.too_slow],
)
