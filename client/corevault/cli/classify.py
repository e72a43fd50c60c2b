"""`corevault classify`."""

import csv
import sys
from collections.abc import Callable
from itertools import chain, islice
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption, split_target
from corevault.cli.terminal import counted, printable
from corevault_engine.errors import InvalidArgument
from corevault_engine.inference.predictions import BATCH_SIZE, TOP, Accuracy, Prediction

NAME_WIDTH = 48  # the table streams, so longer names cannot widen their column


def classify(
    target: Annotated[str, typer.Argument(metavar="DATASET[/PREFIX]")],
    model: Annotated[
        str,
        typer.Option(
            help="A timm name such as timm/resnet18.a1_in1k, or a torch.export file. "
            "With a URL, one that the service offers."
        ),
    ],
    top: Annotated[int, typer.Option(min=1, help="How many classes to give for each image.")] = TOP,
    defence: Annotated[
        str | None, typer.Option(metavar="NAME", help="Filter each image first, as with median or jpeg.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, help="The most images to run at once.")] = BATCH_SIZE,
    local: Annotated[
        bool, typer.Option("--local", help="With a URL, run the model here. This needs a read token.")
    ] = False,
    vault: VaultOption = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines, for programs.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for spreadsheets.")] = False,
) -> None:
    """Run a classifier over the images, and give its accuracy where labels are class numbers."""
    from corevault._classify import classify

    if as_json and as_csv:
        raise InvalidArgument("Give only one of --json and --csv.")
    name, prefix = split_target(target)
    accuracy, count = Accuracy(), 0
    with corevault.connect(vault) as opened:
        predictions = classify(
            opened.dataset(name),
            model,
            prefix=prefix,
            top=top,
            defence=defence,
            batch_size=batch_size,
            local=local,
        )
        first = list(islice(predictions, 1))
        show = terminal.show_json if as_json else _csv_rows(first[0]) if as_csv else _table_rows(first[0])
        with terminal.progress("Classifying") as advance:
            for prediction in chain(first, predictions):
                show(prediction)
                sys.stdout.flush()
                accuracy.add(prediction)
                count += 1
                advance(1)
    terminal.say(f"Classified {counted(count, 'image')}.{_accuracy_text(accuracy, len(first[0].top))}")


def _table_rows(first: Prediction) -> Callable[[Prediction], None]:
    from rich.cells import cell_len

    widths = min(NAME_WIDTH, cell_len(first.name) + 6), 12

    def show(*cells: object) -> None:
        *leading, last = map(printable, cells)
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(leading, widths, strict=True))
        print(*padded, last, sep="  ")

    show("image", "label", "classes, best first")
    return lambda row: show(
        row.name,
        "-" if row.label is None else row.label,
        ", ".join(f"{found.name} {found.score:.1%}" for found in row.top),
    )


def _csv_rows(first: Prediction) -> Callable[[Prediction], None]:
    from corevault_engine.images.label_files import guard

    # Quotes keep a cell whole in a spreadsheet that splits on semicolons too.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")

    def show(*cells: object) -> None:
        writer.writerow(guard(printable(cell)) if isinstance(cell, str) else cell for cell in cells)

    places = range(1, len(first.top) + 1)
    show(
        "name", "label", *(f"{column}_{place}" for place in places for column in ("index", "class", "score"))
    )
    return lambda row: show(
        row.name, row.label, *(cell for found in row.top for cell in (found.index, found.name, found.score))
    )


def _accuracy_text(accuracy: Accuracy, top: int) -> str:
    if not accuracy.images:
        return ""
    text = f" Accuracy on the {accuracy.images:,} labelled with a class number: {accuracy.top_1:.1%} top-1"
    return text + (f", {accuracy.top_k:.1%} top-{top}." if top > 1 else ".")
