"""What commands print: results on stdout; messages and progress on stderr.

Names and labels are users' text, so nothing here reads markup or passes control characters on.
"""

import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from corevault_engine.images.items import Refusal
from corevault_engine.images.names import printable as printable
from corevault_engine.results import Names

SOME_REFUSED = 3
FOUND_SOMETHING = 4
NAMES_SHOWN = 20
DEGRADED = "Some stores did not take this write. `corevault repair` completes it once they are back."

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def show(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def say_refused(refused: Iterable[Refusal]) -> None:
    for name, error in refused:
        say(f"Refused {printable(name)}: {error}")


def show_json(value: object) -> None:
    """One line of JSON. Dataclasses become objects; NaN and infinity become null."""
    print(json.dumps(_plain(value)))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Refusal):
        return {"name": value.name, "error": type(value.error).__name__, "message": str(value.error)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns, never cut or wrapped, so that they can be piped."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(cells).rstrip())


def show_names(title: str, found: Names) -> None:
    if found.count:
        more = found.count - NAMES_SHOWN
        lines = [*found.names[:NAMES_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]
        show("\n  ".join([f"{title}: {counted(found.count, 'image')}", *lines]))


def size_text(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(
    description: str, total: int | Callable[[], int | None] | None = None
) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, when that is a terminal. Yields the function that advances it.

    A total that is costly to find can be given as a function.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(description, total=total() if callable(total) else total)
        yield lambda count: bar.advance(task, count)
