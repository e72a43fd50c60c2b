"""Writes label files beside exported images, so that putting the folder again gives the same labels."""

import csv
import io
import json
import mmap
import posixpath
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any, Protocol, cast

from corevault_engine.errors import BadInput, Conflict, DiskFull
from corevault_engine.images.items import Label, Refusal
from corevault_engine.images.label_files import (
    CSV,
    FILE_NAME,
    JSONL,
    LABEL,
    NESTED,
    WHOLE_NUMBER,
    guard,
    is_label_file,
    role,
)
from corevault_engine.images.names import class_folder
from corevault_engine.images.scratch import scratch_database, scratch_space

_MAX_COLUMNS = 1000  # beyond this, the rows share few keys and CSV would be mostly commas


class _Writer(Protocol):
    def write(self, name: str, data: bytes) -> bool: ...


@dataclass
class _Entry:
    name: str
    label: Label
    metadata: dict[str, Any]


class LabelFiles:
    def __init__(self, destination: _Writer, top: str = "") -> None:
        """Every name starts with the folder `top`. No label file goes above it, to clash with another's."""
        self._destination = destination
        self._top = top
        self._taken: set[str] = set()
        self._lock = threading.Lock()
        self._loose_rows_needed = False
        self._rows = scratch_database(
            "CREATE TABLE rows (folder, name, origin, parent, entry, PRIMARY KEY (folder, name))"
        )

    def avoid(self, file_name: str) -> None:
        """Never replace this file, which belongs to the dataset."""
        if is_label_file(file_name):
            self._taken.add(file_name)

    def add(self, file_name: str, label: Label, metadata: Mapping[str, Any], label_file: str | None) -> None:
        """`file_name` and `label_file` are relative to the destination."""
        head, slash, origin = (label_file or "").rpartition("/")
        folder = head + slash
        if not (is_label_file(origin) and file_name.startswith(folder)):
            folder = origin = ""
        folder = max(folder, self._top, key=len)
        with self._lock, scratch_space():
            self._loose_rows_needed |= not origin and bool(metadata or label != class_folder(file_name))
            self._rows.execute(
                "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)",
                (
                    folder,
                    file_name,
                    origin,
                    posixpath.dirname(file_name),
                    json.dumps([label, dict(metadata)]),
                ),
            )

    def close(self) -> list[str | Refusal]:
        """Writes one label file for each folder that needs one, and returns each name or refusal."""
        with self._lock, scratch_space(), closing(self._rows):
            # Beside files that have rows, a file without one may not get its folder's name as its label.
            mixed = "SELECT 1 FROM rows GROUP BY parent HAVING min(origin) = '' AND max(origin) != ''"
            self._loose_rows_needed |= bool(self._rows.execute(mixed).fetchone())
            folders = self._rows.execute("SELECT folder, max(origin) FROM rows GROUP BY folder")
            return [
                self._write(folder, origin or CSV)
                for folder, origin in folders
                if origin or self._loose_rows_needed
            ]

    def _entries(self, folder: str) -> Iterator[_Entry]:
        query = "SELECT name, entry FROM rows WHERE folder = ? ORDER BY name"
        for name, entry in self._rows.execute(query, (folder,)):
            yield _Entry(name, *json.loads(entry))

    def _write(self, folder: str, origin: str) -> str | Refusal:
        columns = _csv_columns(self._entries(folder)) if origin.lower() == CSV else None
        name = folder + (JSONL if columns is None and origin.lower() == CSV else origin)
        if name in self._taken:
            return Refusal(
                name, Conflict("The labels cannot be written, as an attachment has their file's name.")
            )
        with tempfile.TemporaryFile() as spill:
            try:
                text = io.TextIOWrapper(spill, "utf-8", "backslashreplace", newline="")
                if columns is None:
                    text.writelines(_json_line(folder, entry) for entry in self._entries(folder))
                else:
                    _write_csv(text, folder, columns, self._entries(folder))
                text.detach().flush()
            except OSError as error:
                raise DiskFull(
                    f"The temporary folder cannot hold {name}. Free some room, or set TMPDIR."
                ) from error
            with mmap.mmap(spill.fileno(), 0, access=mmap.ACCESS_READ) as content:
                try:
                    self._destination.write(name, cast(bytes, content))
                except (BadInput, Conflict) as error:
                    return Refusal(name, error)
        return name


def _csv_columns(entries: Iterator[_Entry]) -> list[str] | None:
    """The columns after the file name, or None if CSV would not give every value back as it is."""
    keys: dict[str, None] = {}
    kinds: set[str] = set()
    as_folders = True
    for entry in entries:
        keys.update(dict.fromkeys(entry.metadata))
        if len(keys) > _MAX_COLUMNS or not all(map(_fits_cell, [entry.name, *entry.metadata.values()])):
            return None
        as_folders &= entry.label == class_folder(entry.name)
        if entry.label is not None:
            kinds.add(_label_kind(entry.label))
    if any(role(key) or not _fits_cell(key) or not key.isprintable() for key in keys):
        return None
    if kinds in ({"number"}, {"word"}, {"word", "digits"}) or not (kinds or as_folders):
        return [LABEL, *keys]
    return list(keys) if as_folders else None


def _label_kind(label: str | int) -> str:
    if WHOLE_NUMBER.fullmatch(str(label)):
        return "digits" if isinstance(label, str) else "number"
    return "word" if _fits_cell(label) else "other"


def _fits_cell(value: object) -> bool:
    if not isinstance(value, str) or not value or value != value.strip() or "\0" in value:
        return False
    return value.encode(errors="replace").decode() == value


def _write_csv(text: IO[str], folder: str, columns: list[str], entries: Iterator[_Entry]) -> None:
    # Quotes keep a cell whole in a spreadsheet that splits on semicolons or tabs too.
    plain, quoted = (csv.writer(text, quoting=rule) for rule in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))

    def write(cells: list[str]) -> None:
        (quoted if any(";" in cell or "\t" in cell for cell in cells) else plain).writerow(cells)

    write([FILE_NAME, *map(guard, columns)])
    for entry in entries:
        path = entry.name.removeprefix(folder)
        values = entry.metadata if entry.label is None else {**entry.metadata, LABEL: str(entry.label)}
        path = path if guard(path) == path == path.strip() else f"./{path}"
        write([path, *(guard(values.get(column, "")) for column in columns)])


def _json_line(folder: str, entry: _Entry) -> str:
    fields: dict[str, Any] = {FILE_NAME: entry.name.removeprefix(folder)}
    if entry.label is not None or class_folder(entry.name):
        fields[LABEL] = entry.label
    reserved = {key for key in entry.metadata if role(key) or key == NESTED}
    if entry.label is None and isinstance(entry.metadata.get(LABEL), list | dict | bool):
        reserved.remove(LABEL)  # it is read back as metadata
    fields |= {key: value for key, value in entry.metadata.items() if key not in reserved}
    if reserved:
        fields[NESTED] = {key: entry.metadata[key] for key in sorted(reserved)}
    return json.dumps(fields, ensure_ascii=False) + "\n"
