"""Reads metadata.csv and metadata.jsonl, also as spreadsheets save them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from corevault_engine.errors import BadInput
from corevault_engine.limits import MAX_METADATA_BYTES

CSV, JSONL = "metadata.csv", "metadata.jsonl"
FILE_NAME, LABEL = "file_name", "label"
NESTED = "__metadata__"  # in JSONL, holds metadata whose keys would be taken for the two above
WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0)?")  # pandas writes 3.0 in a column with gaps

_FORMULA = re.compile(r"'*(?![+-]?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?\Z)[=+\-@]")
_ROLES = {"filename": FILE_NAME, "label": LABEL}
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_LINE = 16 * MAX_METADATA_BYTES


class Row(NamedTuple):
    line: int
    file_name: str
    labelled: bool  # there is a label column, even if its cell is empty
    label: str | int | None
    metadata: dict[str, Any]


def is_label_file(name: str) -> bool:
    return name.rpartition("/")[2].lower() in (CSV, JSONL)


@lru_cache(maxsize=1024)
def role(column: str) -> str | None:
    """FILE_NAME or LABEL for any spelling of them."""
    return _ROLES.get(re.sub(r"[\s_-]", "", column).lower())


def guard(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _unguard(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_rows(name: str, file: IO[bytes]) -> Iterator[Row]:
    """Every cell of a CSV file comes as text."""
    lines = _lines(name, io.TextIOWrapper(file, "utf-8-sig", newline=""))
    try:
        yield from (_csv_rows if name.lower().endswith(CSV) else _json_rows)(name, lines)
    except UnicodeDecodeError as error:
        raise BadInput(
            f"{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from error


def _lines(name: str, text: IO[str]) -> Iterator[str]:
    while line := text.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise BadInput(
                f"{name} has a line of over {_MAX_LINE:,} characters. Give each image its own line."
            )
        if "\0" in line:
            raise BadInput(f"{name} holds NUL bytes, as UTF-16 does. Save it as UTF-8 text without them.")
        yield line


def _csv_rows(name: str, lines: Iterator[str]) -> Iterator[Row]:
    top = list(islice(lines, _MAX_TITLE_LINES))
    start, delimiter = _find_header(name, top)
    reader = csv.reader(chain(top[start:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        header = [_unguard(cell) for cell in next(reader)]
        columns = _columns(name, header)
        for cells in reader:
            line = start + reader.line_num
            cells = [_unguard(cell) for cell in cells]
            if any(cells[len(columns) :]):
                raise BadInput(
                    f"{name}, line {line}: there are more cells than the header's {len(columns)}. "
                    f"Put quotes around each value that holds {delimiter!r}."
                )
            if any(cells) and cells != header:  # joined files repeat the header
                values = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
                yield Row(line, values.pop(FILE_NAME, ""), LABEL in columns, values.pop(LABEL, None), values)
    except csv.Error as error:
        raise BadInput(f"{name} cannot be read after line {line}: {error}. Check its quotes.") from error


def _find_header(name: str, lines: list[str]) -> tuple[int, str]:
    """The header's line and delimiter: the first that give a file_name column."""
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            if any(role(cell.strip().strip('"')) == FILE_NAME for cell in line.split(delimiter)):
                return number, delimiter
    raise _no_file_name(name, "column")


def _no_file_name(place: str, what: str) -> BadInput:
    return BadInput(
        f"{place} has no {FILE_NAME} {what}. Give that name to the {what} with the images' paths, "
        "or rename the file to keep it as an attachment."
    )


def _columns(name: str, header: list[str]) -> list[str]:
    columns = [role(cell) or cell or f"column {number}" for number, cell in enumerate(header, 1)]
    if len(set(columns)) < len(columns):
        repeated = Counter(columns).most_common(1)[0][0]
        raise BadInput(f"{name} has two columns named {repeated!r}. Rename or remove one.")
    return columns


def _json_rows(name: str, lines: Iterator[str]) -> Iterator[Row]:
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            # pandas writes NaN for a missing value, and JSON has no such number.
            fields = json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise BadInput(f"{name}, line {line} is not JSON: {cause}. Write one object per line.") from error
        if not isinstance(fields, dict):
            raise BadInput(f"{name}, line {line} is not a JSON object. Write one object per line.")
        values = dict(zip(_keys(f"{name}, line {line}", list(fields)), fields.values(), strict=True))
        if not isinstance(file_name := values.pop(FILE_NAME, None), str):
            raise _no_file_name(f"{name}, line {line}", "key")
        label = values.get(LABEL)
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        labelled = LABEL in values
        if label is None or type(label) in (str, int):
            values.pop(LABEL, None)
        else:  # a list of classes or a score stays in the metadata
            label = None
        if isinstance(values.get(NESTED), dict):
            values.update(values.pop(NESTED))
        yield Row(line, file_name, labelled, label, values)


def _keys(place: str, keys: list[str]) -> list[str]:
    """`keys`, with other spellings of FILE_NAME and LABEL made plain unless the plain one is there too."""
    plain = [key if role(key) in keys else role(key) or key for key in keys]
    if len(set(plain)) < len(plain):
        raise BadInput(f"{place} has two keys for its file name or its label. Rename or remove one.")
    return plain
