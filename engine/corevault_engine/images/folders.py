"""The files of a folder, an archive or one file, each with its name and label."""

import errno
import json
import os
import unicodedata
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corevault_engine.errors import BadInput, NotFound
from corevault_engine.files import explained
from corevault_engine.images.archives import (
    TAR_SUFFIXES,
    DamagedArchive,
    count_archive,
    is_archive,
    walk_archive,
)
from corevault_engine.images.inventory import Inventory, is_junk_file, is_junk_folder, sample_key
from corevault_engine.images.items import Item, Notice, Refusal
from corevault_engine.images.label_files import is_label_file
from corevault_engine.images.names import IMAGE_SUFFIXES, class_folder, clean_name, printable, suffix
from corevault_engine.images.scratch import scratch_space

_FILE, _IMAGE, _LABELS, _CLASS, _TAR, _FOLDER, _TAKEN = range(7)
_SCHEMA = """
    CREATE TABLE listing (base PRIMARY KEY, kind) WITHOUT ROWID;
    CREATE TABLE waiting (path, name, linked);
    CREATE TABLE followed (path PRIMARY KEY) WITHOUT ROWID;
"""
_LOOPS = "Symlink loops that were skipped"


class _Folder(NamedTuple):
    path: Path
    prefix: str  # of its files' names
    linked: bool  # it was reached through a symlink


def walk(source: Path) -> Iterator[Item | Refusal | Notice]:
    """A folder's files come in order of name, before those of its folders; an archive's in its own order."""
    source = Path(source).absolute()
    with explained(source):
        if not source.exists():
            raise NotFound(f"There is no file or folder {printable(source)}. Check the path.")
    return _walk(source)


def _walk(source: Path) -> Iterator[Item | Refusal | Notice]:
    inventory = Inventory()
    with scratch_space(), closing(inventory.database):
        if source.is_dir():
            for folder in _folders(source, inventory):
                yield from [folder] if isinstance(folder, Refusal) else _files(source, folder, inventory)
        elif source.is_file() and is_archive(source):
            yield from walk_archive(source, inventory)
        else:
            yield inventory.describe(source.name, str(source), None, lambda _: False)
        yield from inventory.notices()


def count(source: Path) -> int | None:
    """About how many files `walk` gives, or None if that cannot be told quickly."""
    source = Path(source).absolute()
    if not os.path.isdir(source):  # noqa: PTH112  # Path.is_dir raises where it may not look
        return (count_archive(source) if is_archive(source) else 1) if os.path.isfile(source) else None  # noqa: PTH113
    inventory, total = Inventory(), 0
    with scratch_space(), closing(inventory.database):
        for folder in _folders(source, inventory):
            if isinstance(folder, _Folder):
                kinds = _kinds(inventory)
                if _holds_shards(kinds):
                    return None
                total += sum(kinds.get(kind, 0) for kind in (_FILE, _IMAGE, _TAR))
    return total


def _folders(source: Path, inventory: Inventory) -> Iterator[_Folder | Refusal]:
    """Depth first. While a folder is yielded, the table `listing` holds its entries."""
    database = inventory.database
    database.executescript(_SCHEMA)
    database.create_function("sample", 1, lambda base: os.fsencode(sample_key(os.fsdecode(base))))
    database.execute("INSERT INTO waiting VALUES (?, ?, 0)", (bytes(source), b""))
    pop = "DELETE FROM waiting WHERE rowid = (SELECT max(rowid) FROM waiting) RETURNING *"
    while popped := database.execute(pop).fetchall():
        path, name, linked = Path(os.fsdecode(popped[0][0])), os.fsdecode(popped[0][1]), popped[0][2]
        try:
            if name:
                clean_name(name)
                if path.is_symlink():
                    if not _follow(path, source, linked, inventory):
                        inventory.note(_LOOPS, name)
                        continue
                    linked = True
            if _is_vault(path):
                inventory.note("Vaults that were skipped", name or path.name)
                continue
            _list(path, name, inventory)
        except (OSError, BadInput) as error:
            if isinstance(error, OSError):
                error = BadInput(f"The folder cannot be read: {error.strerror}. Check its permissions.")
            yield Refusal(printable(name or path.name), error)
            continue
        prefix = f"{name}/" if name else ""
        yield _Folder(path, prefix, linked)
        below = database.execute("SELECT base FROM listing WHERE kind = ? ORDER BY base DESC", (_FOLDER,))
        database.executemany(
            "INSERT INTO waiting VALUES (?, ?, ?)",
            ((bytes(path / os.fsdecode(base)), os.fsencode(prefix) + base, linked) for (base,) in below),
        )


def _follow(link: Path, source: Path, linked: bool, inventory: Inventory) -> bool:
    target = link.resolve()
    if link.parent.resolve().is_relative_to(target) or source.resolve().is_relative_to(target):
        return False
    first = inventory.database.execute("INSERT OR IGNORE INTO followed VALUES (?)", (bytes(target),)).rowcount
    # Folders that link to each other would otherwise give every path through them.
    return bool(first or not linked)


def _is_vault(folder: Path) -> bool:
    config = folder / "vault.json"
    with suppress(OSError, ValueError, TypeError):
        if config.is_file():
            with config.open("rb") as file:
                return {"vault", "stores", "catalog"} <= set(json.loads(file.read(1 << 20)))
    return False


def _list(path: Path, name: str, inventory: Inventory) -> None:
    def entries() -> Iterator[tuple[bytes, int]]:
        with os.scandir(path) as found:
            for entry in found:
                try:
                    kind = _FOLDER if entry.is_dir() else _kind(entry.name)
                except OSError as error:
                    if error.errno == errno.ELOOP:
                        inventory.note(_LOOPS, f"{name}/{entry.name}".lstrip("/"))
                        continue
                    kind = _FILE  # reading it will tell why not
                if not (is_junk_folder if kind == _FOLDER else is_junk_file)(entry.name):
                    yield os.fsencode(entry.name), kind

    inventory.database.execute("DELETE FROM listing")
    inventory.database.executemany("INSERT INTO listing VALUES (?, ?)", entries())


def _kind(base: str) -> int:
    extension = suffix(base)
    if extension in IMAGE_SUFFIXES:
        return _IMAGE
    if is_label_file(base):
        return _LABELS
    return _CLASS if extension == "cls" else _TAR if base.lower().endswith(TAR_SUFFIXES) else _FILE


def _kinds(inventory: Inventory) -> dict[int, int]:
    return dict(inventory.database.execute("SELECT kind, count(*) FROM listing GROUP BY kind"))


def _holds_shards(kinds: dict[int, int]) -> bool:
    """Tar archives with no image or folder beside them are the dataset itself, not a packed copy of it."""
    return _TAR in kinds and _IMAGE not in kinds and _FOLDER not in kinds


def _files(source: Path, folder: _Folder, inventory: Inventory) -> Iterator[Item | Refusal]:
    kinds = _kinds(inventory)
    if _LABELS in kinds or _CLASS in kinds:
        _read_labels(folder, inventory)
    label = class_folder(unicodedata.normalize("NFC", folder.prefix))
    parent = f"{folder.path}{os.sep}"
    query = "SELECT base, kind FROM listing WHERE kind < ? ORDER BY base"
    for stored, kind in inventory.database.execute(query, (_FOLDER,)):
        base = os.fsdecode(stored)
        name, path = folder.prefix + base, parent + base
        if kind == _TAR and _holds_shards(kinds) and Path(path).is_file():
            try:
                yield from walk_archive(Path(path), inventory, f"{name}/")
            except DamagedArchive as error:
                yield Refusal(printable(name), error)
            continue
        if kind == _TAR or base.lower().endswith(".zip"):
            inventory.note("Archives kept whole as attachments (put one by itself to store its images)", name)
        yield inventory.describe(name, path, label, partial(_is_other_file, source, path))


def _read_labels(folder: _Folder, inventory: Inventory) -> None:
    database = inventory.database
    query = """
        SELECT base, kind FROM listing WHERE kind = ?
        OR kind = ? AND sample(base) IN (SELECT sample(base) FROM listing WHERE kind = ?) ORDER BY base
    """
    for stored, kind in database.execute(query, (_LABELS, _CLASS, _IMAGE)):
        name, path = folder.prefix + os.fsdecode(stored), folder.path / os.fsdecode(stored)
        try:
            if path.exists() and not path.is_file():  # opening a pipe would wait for ever
                raise OSError(0, "it is not a plain file")
            with path.open("rb") as file:
                if kind == _LABELS:
                    inventory.add_label_file(name, file)
                elif not inventory.add_class(name, file):
                    continue
        except OSError as error:
            raise BadInput(
                f"{printable(name)} cannot be read: {error.strerror}. Fix or remove it."
            ) from error
        database.execute("UPDATE listing SET kind = ? WHERE base = ?", (_TAKEN, stored))


def _is_other_file(source: Path, own: str, name: str) -> bool:
    with suppress(OSError, ValueError):
        return not (source / name).samefile(own)
    return False
