"""`corevault put`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.terminal import JsonFlag, counted, size_text
from corevault_engine.errors import InvalidArgument
from corevault_engine.settings import DEFAULT_PSNR, PutOptions


class FormatChoice(StrEnum):
    TT = "tt"
    HT = "ht"


def put(
    source: Annotated[str, typer.Argument(help="A folder, a tar or zip file, or one file.")],
    dataset: str,
    psnr: Annotated[
        float | None,
        typer.Option(metavar="DB", help=f"The least PSNR of a photograph. [default: {DEFAULT_PSNR:g}]"),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Keep every file's own bytes.")] = False,
    exact_glob: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Keep the bytes of the names that match, as 'masks/*'."),
    ] = None,
    format: Annotated[FormatChoice, typer.Option(help="The tensor network.")] = FormatChoice.TT,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other content or labels.")] = False,
    screen: Annotated[bool, typer.Option("--screen", help="Keep a score of adversarial noise.")] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Store images. Photographs become lossy cores unless --exact is given."""
    from corevault_engine.images import folders

    if not source:  # as from an unset shell variable
        raise InvalidArgument("The source is empty. Give . for the working folder.")
    if "/" in dataset.rstrip("/"):
        raise InvalidArgument(
            f"Give a dataset alone, not {dataset!r}. Each file keeps its name in the source."
        )
    if exact and psnr is not None:
        raise InvalidArgument("Give --psnr or --exact, not both.")
    floor = DEFAULT_PSNR if psnr is None else psnr
    options = PutOptions(floor, exact, tuple(exact_glob or ()), format.value, overwrite, screen)
    with corevault.connect(vault) as opened:
        target, found = opened.dataset(dataset.rstrip("/")), folders.walk(Path(source))
        try:
            with terminal.progress("Storing", lambda: folders.count(Path(source))) as advance:
                report = target._put_all(found, options, advance)
        except KeyboardInterrupt:
            terminal.say("Interrupted. What was stored is safe; the same command stores the rest.")
            raise
    if report == corevault.PutReport():
        terminal.say(f"There are no files in {source}. Hidden folders are ignored.")
    for notice in report.notices:
        terminal.say(notice)
    terminal.say_refused(report.refused)
    if json:
        terminal.show_json(report)
    else:
        terminal.show(summary(report))
    if report.degraded:
        terminal.say(terminal.DEGRADED)
    if report.refused:
        raise typer.Exit(terminal.SOME_REFUSED)


def summary(report: corevault.PutReport) -> str:
    counts = [f"{report.cores:,} as cores", f"{report.exact:,} exact"]
    counts += [counted(report.attachments, "attachment")] if report.attachments else []
    counts += [f"{report.relabelled:,} relabelled"] if report.relabelled else []
    lines = [f"Stored {', '.join(counts)}; {report.skipped:,} skipped, {len(report.refused):,} refused."]
    if report.source_bytes:
        lines.append(f"{size_text(report.source_bytes)} before, {size_text(report.record_bytes)} after.")
    if report.lowest_psnr is not None:
        lines.append(f"Lowest PSNR: {report.lowest_psnr:.2f} dB.")
    if report.turned:
        lines.append(f"Turned {counted(report.turned, 'image')} upright, by EXIF orientation.")
    if report.other_labels:
        lines.append(
            f"Kept the stored label and metadata of {counted(report.other_labels, 'image')}, "
            "where the source's differ. --overwrite takes the source's."
        )
    return "\n".join(lines)
