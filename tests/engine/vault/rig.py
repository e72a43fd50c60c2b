"""Small vaults of attachments, which need no codec, and ways to look into their stores and break them."""

import errno
import os
import random
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import corevault
from corevault_engine.catalog import journal, packs, schema
from corevault_engine.dispersal.layout import Layout
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.selection import Selection
from corevault_engine.stores.folder import FolderStore
from corevault_engine.vault.inventory import open_found, take_inventory
from corevault_engine.vault.shards import Shards

DATASET = "d"
HOUR, DAY = 3600, 24 * 3600


def blob(seed, size=200):
    return b"blob " + random.Random(seed).randbytes(size)


def fill(vault, *names, size=200):
    """One pack, labelled "old". Returns what `contents` gives for it."""
    vault.dataset(DATASET).put_many([(name, blob(name, size), "old") for name in names])
    return {name: (blob(name, size), "old") for name in names}


def reader(vault):
    plan = vault._backend.plan(Selection(DATASET, attachments=True))
    return vault._backend.stream(plan.selection, plan.slices())


def contents(vault):
    """Each name's bytes and label, read from the stores."""
    found = {info.name: (record, info.label) for info, record in reader(vault)}
    assert sum(dataset.attachments for dataset in vault.datasets()) == len(found)
    return found


def locations(vault):
    return [store.location for store in vault._engine.stores.stores]


def folders(vault):
    return [Path(location) for location in locations(vault)]


def shard_files(folder):
    return sorted(path for path in folder.iterdir() if path.name != MARKER_NAME)


def stored_files(vault):
    return {path: path.read_bytes() for folder in folders(vault) for path in folder.iterdir()}


def pack_rows(vault, *states):
    with vault._engine.catalog.reading() as connection:
        return packs.in_states(connection, *(states or ["live"]))


def shards_of(vault, row):
    names = vault._engine.shards.cipher(row.pack).shard_names
    return [folder / name for folder, name in zip(folders(vault), names, strict=True)]


def flip(path, offset=20):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def recover(vault, folder, stores=None):
    """The report, and the recovered vault."""
    report = corevault.recover(folder, stores or locations(vault), privacy=vault._engine.scheme.privacy)
    return report, corevault.connect(folder)


def recovered_contents(vault, folder, stores=None):
    _, other = recover(vault, folder, stores)
    with other:
        found = contents(other)
    shutil.rmtree(folder)
    return found


def backup(vault, folder):
    """The vault as it will be when this copy of its folder is restored. Its stores must lie outside."""
    vault.close()
    shutil.copytree(vault._engine.config.folder, folder)
    return corevault.connect(folder)


def readable_bytes(vault):
    """All that the key holder can get out of the stores and the catalog's files."""
    engine, found = vault._engine, []
    for listed in take_inventory(engine.shards, engine.marker_keys(), {}).packs.values():
        if opened := open_found(engine.shards, listed, 0):
            size = Layout(engine.scheme, opened[0].shard_size).pack_size
            found += [engine.shards.read(opened[0], 0, size), repr(opened[1]).encode()]
    return b"".join(found + [path.read_bytes() for path in engine.config.folder.glob("catalog.db*")])


def age(vault, seconds):
    """As if so much time had passed."""
    with vault._engine.catalog.writing() as connection:
        connection.execute(schema.packs.update().values(time=schema.packs.c.time - seconds))


class CutOff(BaseException):
    pass


@contextmanager
def cut_off():
    """The write inside reaches the stores, and is never committed."""
    with mock.patch.object(journal, "commit", side_effect=CutOff) as commit, suppress(CutOff):
        yield
    assert commit.called


@contextmanager
def meanwhile(owner, name, action):
    """Run `action` just before the first call of that function."""
    original, waiting = getattr(owner, name), [action]

    def wrapped(*arguments, **options):
        if waiting:
            waiting.pop()()
        return original(*arguments, **options)

    with mock.patch.object(owner, name, wrapped):
        yield
    assert not waiting


@contextmanager
def before_commit(action):
    """Run `action` between the first pack's shards and its commit."""
    original, waiting = Shards.write, [action]

    def write(*arguments):
        missing = original(*arguments)
        if waiting:
            waiting.pop()()
        return missing

    with mock.patch.object(Shards, "write", write):
        yield
    assert not waiting


class Faults:
    """Makes folder stores "dead", "frozen", "lying", "full" or "forgetful", for every vault."""

    def __init__(self):
        self.modes, self.thawed = {}, threading.Event()
        methods = ("prepare", "read", "write", "delete", "list")
        self._patch = mock.patch.multiple(FolderStore, **{name: self._wrap(name) for name in methods})

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self.clear()
        self._patch.stop()

    def set(self, mode, *stores):
        self.modes.update(dict.fromkeys(stores, mode))

    def clear(self):
        self.modes.clear()
        self.thawed.set()
        self.thawed = threading.Event()

    def _wrap(self, method):
        original = getattr(FolderStore, method)

        def wrapped(store, *arguments):
            mode = self.modes.get(store.folder)
            if mode == "frozen":
                self.thawed.wait()
            if mode in ("dead", "frozen") or (mode, method) == ("full", "write"):
                code = errno.ENOSPC if mode == "full" else errno.EIO
                with store._errors():
                    raise OSError(code, os.strerror(code))
            if (mode, method) == ("forgetful", "write"):
                return None
            result = original(store, *arguments)
            return result[::-1] if (mode, method) == ("lying", "read") else result

        return wrapped
