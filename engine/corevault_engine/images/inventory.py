"""The files and label rows met in one walk: gives each file its name and label, and tells what was odd."""

import json
import posixpath
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from corevault_engine.errors import BadInput, Conflict
from corevault_engine.images.items import Frozen, Item, Label, Notice, Refusal
from corevault_engine.images.label_files import CSV, WHOLE_NUMBER, read_rows
from corevault_engine.images.names import IMAGE_SUFFIXES, class_folder, clean_name, excerpt, suffix
from corevault_engine.images.scratch import scratch_database
from corevault_engine.limits import MAX_LABEL_BYTES

_SCHEMA = """
    CREATE TABLE taken (name PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE rows (loose, name, label_file, line, entry, used, PRIMARY KEY (loose, name, label_file))
        WITHOUT ROWID;
    CREATE TABLE labelled_folders (folder, is_class, PRIMARY KEY (folder, is_class)) WITHOUT ROWID;
    CREATE TABLE classes (sample PRIMARY KEY, label) WITHOUT ROWID;
"""
_JUNK_FILES = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
_EXAMPLES = 3


def is_junk_file(base: str) -> bool:
    return base.startswith("._") or base.lower() in _JUNK_FILES


def is_junk_folder(base: str) -> bool:
    return base == "__MACOSX" or (base.startswith(".") and base not in (".", ".."))


def sample_key(name: str) -> str:
    """What the files of one WebDataset sample share: the path up to the first dot of the file's name."""
    folder, slash, base = name.rpartition("/")
    return folder + slash + base.partition(".")[0]


def storable(text: str) -> bytes:
    """SQLite takes no text with the lone surrogates that stand for bytes that are not UTF-8."""
    return text.encode(errors="surrogatepass")


def restored(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


@dataclass
class _Tally:
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Inventory:
    def __init__(self) -> None:
        self.database = scratch_database(_SCHEMA)
        self._label_files: dict[str, bool] = {}  # whether its labels are text that stands for numbers
        self._covered: set[str] = set()  # the folders that have a label file
        self._has_classes = False
        self._tallies: dict[str, _Tally] = {}

    def add_label_file(self, name: str, file: IO[bytes]) -> None:
        name = clean_name(name)
        folder = posixpath.dirname(name)
        numbers, words, first_word, last = 0, 0, "", None
        for row in read_rows(name, file):
            if not row.file_name:
                self.note("Rows of label files that name no file", f"{name} line {row.line}")
                continue
            if WHOLE_NUMBER.fullmatch(str(row.label)):
                numbers += 1
            elif row.label is not None:
                words, first_word = words + 1, first_word or f"{row.label!r} ({name} line {row.line})"
            path = unicodedata.normalize("NFC", posixpath.normpath(posixpath.join(folder, row.file_name)))
            key = (storable(_loosely(path)), storable(path), name)
            parent = key[0].rpartition(b"/")[0]
            sign = (parent, storable(str(row.label).casefold()) == parent.rpartition(b"/")[2])
            if row.label is not None and sign != last:
                self.database.execute("INSERT OR IGNORE INTO labelled_folders VALUES (?, ?)", last := sign)
            entry = json.dumps([row.labelled, row.label, row.metadata])
            insert = "INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?, ?, 0)"
            if not self.database.execute(insert, (*key, row.line, entry)).rowcount:
                query = "SELECT line, entry FROM rows WHERE loose = ? AND name = ? AND label_file = ?"
                line, earlier = self.database.execute(query, key).fetchone()
                if json.loads(earlier) != json.loads(entry):
                    raise BadInput(
                        f"{name}, lines {line} and {row.line} say different things of {row.file_name!r}. "
                        "Keep one row for each file."
                    )
        self._label_files[name] = name.lower().endswith(CSV) and not words
        if name.lower().endswith(CSV) and numbers > words > 0:
            self.note("Labels that make a column of numbers text", first_word)
        self._covered.add(folder)

    def add_class(self, name: str, file: IO[bytes]) -> bool:
        """Takes a WebDataset .cls file as its sample's label. False if it holds something else."""
        content = file.read(MAX_LABEL_BYTES + 1)
        text = content.decode("utf-8-sig", "surrogateescape").strip()
        if len(content) > MAX_LABEL_BYTES or not text or not text.isprintable():
            return False
        label = int(number[1]) if (number := WHOLE_NUMBER.fullmatch(text)) else text
        self.database.execute(
            "INSERT OR IGNORE INTO classes VALUES (?, ?)", (storable(sample_key(name)), label)
        )
        self._has_classes = True
        return True

    def describe(
        self, found: str, source: Frozen, label: Label, is_other_file: Callable[[str], bool]
    ) -> Item | Refusal:
        """`label` is the class folder's. `is_other_file` says whether a path names a file besides this."""
        try:
            name = clean_name(found)
        except BadInput as error:
            return Refusal(excerpt(found), error)
        if not self.database.execute("INSERT OR IGNORE INTO taken VALUES (?)", (name,)).rowcount:
            cause = f"An earlier file has the same name, or spells {found!a} another way. Rename one of them."
            return Refusal(name, Conflict(cause))
        if self._has_classes:
            query = "SELECT label FROM classes WHERE sample = ?"
            (label,) = self.database.execute(query, (storable(sample_key(found)),)).fetchone() or (label,)
        if not self._label_files:
            return Item(name, source, label)
        return self._with_rows(Item(name, source, label), is_other_file)

    def _with_rows(self, item: Item, is_other_file: Callable[[str], bool]) -> Item | Refusal:
        loose = storable(_loosely(item.name))
        query = "SELECT name, label_file, entry FROM rows WHERE loose = ? ORDER BY length(label_file)"
        rows = self.database.execute(query, (loose,)).fetchall()
        exact = [row for row in rows if row[0] == item.name.encode()]
        rows = exact or [row for row in rows if not is_other_file(restored(row[0]).replace("\\", "/"))]
        if not rows:
            if suffix(item.name) in IMAGE_SUFFIXES and self._is_covered(item.name):
                self.note("Images that have no row in their label file", item.name)
            # A folder such as images/, whose other files have labels that are not its name, is no class.
            query = "SELECT max(is_class) FROM labelled_folders WHERE folder = ?"
            (is_class,) = self.database.execute(query, (loose.rpartition(b"/")[0],)).fetchone()
            return (
                item._replace(label=None) if is_class == 0 and item.label == class_folder(item.name) else item
            )
        labels: dict[Label, str] = {}
        metadata: dict[str, Any] = {}
        for path, label_file, entry in rows:
            update = "UPDATE rows SET used = 1 WHERE loose = ? AND name = ? AND label_file = ?"
            self.database.execute(update, (loose, path, label_file))
            labelled, label, values = json.loads(entry)
            if label is not None and self._label_files[label_file]:
                label = int(WHOLE_NUMBER.sub(r"\1", label))
            if labelled:
                labels[label] = label_file
            metadata |= values
        if len(labels) > 1:
            said = " and ".join(f"{label!r} in {label_file}" for label, label_file in labels.items())
            return Refusal(item.name, BadInput(f"Its label is {said}. Keep one of these rows."))
        return Item(item.name, item.source, next(iter(labels), item.label), metadata, label_file)

    def _is_covered(self, name: str) -> bool:
        while name:
            name = posixpath.dirname(name)
            if name in self._covered:
                return True
        return False

    def note(self, what: str, example: str) -> None:
        tally = self._tallies.setdefault(what, _Tally())
        tally.count += 1
        if len(tally.examples) < _EXAMPLES:
            tally.examples.append(excerpt(example))

    def notices(self) -> Iterator[Notice]:
        """One for each kind of oddity. Call after the last file."""
        unused = "SELECT name, label_file, line FROM rows WHERE NOT used"
        for path, label_file, line in self.database.execute(unused):
            self.note(
                "Rows of label files that match no file", f"{restored(path)} ({label_file} line {line})"
            )
        for what, tally in self._tallies.items():
            more = tally.count - len(tally.examples)
            yield Notice(f"{what}: {', '.join(tally.examples)}{f' and {more:,} more' if more else ''}.")


def _loosely(path: str) -> str:
    """The same for all the ways in which Windows lets a label file spell a path."""
    return posixpath.normpath(path.replace("\\", "/")).casefold()
