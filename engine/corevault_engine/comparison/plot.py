"""The rate-distortion plot of a comparison."""

import io
import math
from itertools import groupby
from pathlib import Path

from corevault_engine.comparison.folder import Table
from corevault_engine.errors import BadInput, Conflict, InvalidArgument, NotFound, needs_extra
from corevault_engine.files import write_atomically

with needs_extra("plots", "Drawing the plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

SUFFIXES = (".png", ".svg", ".pdf")
STYLES = {
    "corevault tt": ("#0072b2", "o"),
    "corevault ht": ("#56b4e9", "x"),
    "JPEG": ("#d55e00", "s"),
    "WebP": ("#e69f00", "^"),
    "AVIF": ("#009e73", "v"),
    "paper's CP": ("#777777", "P"),
    "paper's Tucker": ("#777777", "D"),
    "paper's HT": ("#777777", "h"),
    "paper's TT": ("#777777", "*"),
}


def check_destination(path: Path, overwrite: bool) -> None:
    """Called before measuring, so that a slip costs no minute."""
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidArgument(f"The plot's name must end in one of {', '.join(SUFFIXES)}, unlike {path}.")
    if not path.parent.is_dir():
        raise NotFound(f"There is no folder {path.parent} for the plot. Create it first.")
    if path.exists() and not overwrite:
        raise Conflict(f"{path} exists. Name another file for the plot, or pass --overwrite.")


def save(tables: list[Table], path: Path, overwrite: bool) -> None:
    file = io.BytesIO()
    draw(tables).savefig(file, format=path.suffix[1:].lower(), dpi=130)
    try:
        write_atomically(path, file.getvalue(), durable=False, replace=overwrite)
    except OSError as error:
        raise BadInput(
            f"The plot cannot be written to {path}: {error.strerror}. Name another file."
        ) from error


def draw(tables: list[Table]) -> Figure:
    """A column for each table, since only points of the same images may share axes."""
    measures = {"psnr": "PSNR (dB)"}
    if tables[0].rows[0].agreement is not None:
        measures["agreement"] = "same top-1 as on the original"
    figure = Figure((2 + 5 * len(tables), 0.6 + 3.6 * len(measures)), layout="constrained")
    grid = figure.subplots(len(measures), len(tables), sharex=True, sharey="row", squeeze=False)
    for line, (measure, label) in zip(grid, measures.items(), strict=True):
        line[0].set_ylabel(label)
        for axes, table in zip(line, tables, strict=True):
            _draw_table(axes, table, measure)
    for top, bottom, table in zip(grid[0], grid[-1], tables, strict=True):
        top.set_title(f"{table.images:,} image{'s' * (table.images > 1)}")
        bottom.set_xlabel("size / raw pixels")
    legend = {line.get_label(): line for axes in grid[0] for line in axes.lines}
    figure.legend(handles=list(legend.values()), loc="outside right center", frameon=False)
    return figure


def _draw_table(axes: Axes, table: Table, measure: str) -> None:
    source, *rows = table.rows
    axes.axvline(source.share_of_raw, color="black", linestyle=":", linewidth=1, label=source.method)
    for name, group in groupby(rows, key=lambda row: row.method):
        curve = [row for row in group if math.isfinite(getattr(row, measure))]
        colour, marker = STYLES[name]
        sizes, values = [row.share_of_raw for row in curve], [getattr(row, measure) for row in curve]
        style = "-" if len(curve) > 1 else ""
        axes.plot(sizes, values, color=colour, marker=marker, markersize=7, linestyle=style, label=name)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
