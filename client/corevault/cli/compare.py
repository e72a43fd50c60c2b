"""`corevault compare`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corevault.cli import terminal
from corevault.cli.terminal import JsonFlag, counted
from corevault_engine.settings import DEFAULT_PSNR

if TYPE_CHECKING:
    from corevault_engine.comparison.folder import Comparison
    from corevault_engine.comparison.measuring import Row


def compare(
    folder: Annotated[Path, typer.Argument(help="A folder or archive of photographs.")],
    model: Annotated[
        str | None, typer.Option(help="A timm name or a torch.export file: adds top-1 and agreement.")
    ] = None,
    psnr: Annotated[
        list[float] | None,
        typer.Option(metavar="DB", help="A floor to try; repeat for several.", show_default="34 37 40 43"),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            min=1, help="How many images to sample.", show_default="a minute's worth, or three with a model"
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw size against quality, as .png, .svg or .pdf.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the plot's file.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Choose a setting: the codec, JPEG, WebP, AVIF and whole-image networks, on your own images."""
    from corevault_engine.comparison.folder import compare_folder
    from corevault_engine.comparison.methods import DEFAULT_FLOORS, standard_methods

    methods = standard_methods(psnr or DEFAULT_FLOORS)
    if plot:
        from corevault_engine.comparison import plot as plotting

        plotting.check_destination(plot, overwrite)
    classifier = None
    if model is not None:
        from corevault_engine.inference import models

        classifier = models.load(model)
    minutes = 3 if classifier else 1  # a share of images needs a larger sample than a size does
    if count is None:
        terminal.say(f"Measuring for up to about {counted(minutes, 'minute')}.")
    with terminal.progress("Comparing", count) as advance:
        comparison = compare_folder(
            folder, methods, classifier=classifier, count=count, seconds=60 * minutes, advance=advance
        )

    if as_json:
        terminal.show_json(comparison)
    else:
        _show_tables(comparison)
    _say_what_was_left_out(comparison)
    if plot:
        plotting.save(comparison.tables, plot, overwrite)
        terminal.say(f"Drew {plot}.")
    if comparison.refused:
        raise typer.Exit(terminal.SOME_REFUSED)


def _show_tables(comparison: "Comparison") -> None:
    whole, *subsets = comparison.tables
    terminal.show(f"{whole.images:,} of {counted(comparison.found, 'image')}")
    _show_rows(whole.rows)
    shown = {row.method for row in whole.rows}
    for table in subsets:
        added = [name for name in dict.fromkeys(row.method for row in table.rows) if name not in shown]
        shown.update(added)
        terminal.show(f"\nOn {table.images:,} of them, as far as {' and '.join(added) or 'some methods'} ran")
        _show_rows([row for row in table.rows if row.method in added or _is_yardstick(row)])


def _is_yardstick(row: "Row") -> bool:
    return row.kind in ("source", "network") or row.setting == f"{DEFAULT_PSNR:g} dB"


def _show_rows(rows: "list[Row]") -> None:
    columns = {
        "method": [row.method for row in rows],
        "setting": [row.setting for row in rows],
        "bytes": [f"{row.bytes_per_image:,.0f}" for row in rows],
        "of raw": [f"{row.share_of_raw:.3f}" for row in rows],
        "PSNR": [_number(row.psnr, ".1f") for row in rows],
        "lowest": [_number(row.lowest_psnr, ".1f") for row in rows],
        "encode ms": [_number(row.encode_ms, ",.2f") for row in rows],
        "decode ms": [_number(row.decode_ms, ",.2f") for row in rows],
    }
    if rows[0].top1 is not None:
        columns["top-1"] = [_number(row.top1, ".1%") for row in rows]
    if rows[0].agreement is not None:
        columns["agreement"] = [_number(row.agreement, ".1%") for row in rows]
    terminal.show_table(list(columns), zip(*columns.values(), strict=True))


def _number(value: float | None, spec: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    return "exact" if math.isinf(value) else format(value, spec)


def _say_what_was_left_out(comparison: "Comparison") -> None:
    for name, why in comparison.refused:
        terminal.say(f"Refused {terminal.printable(name)}: {why}")
    if comparison.kept_exact:
        terminal.say(
            f"Left out {counted(comparison.kept_exact, 'image')} that a vault stores exact at any setting."
        )
    if comparison.not_run:
        terminal.say(f"These images are too large for {', '.join(comparison.not_run)}.")
    source = comparison.tables[0].rows[0]
    if source.agreement is not None and source.top1 is None:
        terminal.say("There is no top-1, because the labels are not class numbers.")
    if source.agreement is not None and comparison.measured < 100:
        terminal.say(f"One image moves agreement by {100 / comparison.measured:.1f} points.")
    if comparison.measured + comparison.kept_exact + len(comparison.refused) < comparison.found:
        terminal.say("This was a random sample. Use --count for a larger one.")
