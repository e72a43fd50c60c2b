"""`corevault get`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault._export import GetReport, export
from corevault.cli import terminal
from corevault.cli.options import VaultOption, existing_dataset, split_target
from corevault.cli.terminal import JsonFlag, counted
from corevault_engine.errors import InvalidArgument, NotFound
from corevault_engine.images.names import clean_prefix, suffix
from corevault_engine.results import Stored
from corevault_engine.selection import Selection


def get(
    target: Annotated[
        str, typer.Argument(metavar="DATASET[/NAME]", help="NAME is an image or a folder of them.")
    ],
    dest: Annotated[
        str, typer.Argument(help="A folder. For one image also a file name with an extension, or -.")
    ],
    keep_names: Annotated[
        bool,
        typer.Option("--keep-names", help="Encode cores by the name's extension instead of adding .png."),
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Write images back as files: exact ones as their own bytes, and cores as PNG."""
    if not dest:  # as from an unset shell variable
        raise InvalidArgument("The destination is empty. Give . for the working folder.")
    name, rest = split_target(target)
    rest, path = clean_prefix(rest), Path(dest)
    with corevault.connect(vault) as opened:
        dataset = existing_dataset(opened, name)
        one = dataset._fetch(rest) if rest in dataset else None
        if dest == "-":
            if not one:
                raise InvalidArgument("Only one image can be written to standard output. Name it in full.")
            sys.stdout.buffer.write(dataset.download(rest))
            return
        if not one:
            report = _get_folder(dataset, rest and f"{rest.rstrip('/')}/", path, keep_names, force)
        elif suffix(dest) and not os.path.isdir(dest):  # noqa: PTH112  # Path.is_dir raises where it may not look
            report = _get_file(one, path, force)
        else:
            report = export(dataset, [one], rest, path, keep_names=keep_names, force=force, with_labels=False)
    terminal.say_refused(report.refused)
    if json:
        terminal.show_json(report)
    else:
        terminal.show(_summary(report, dest))
    if report.refused:
        raise typer.Exit(terminal.SOME_REFUSED)


def _get_folder(
    dataset: corevault.Dataset, prefix: str, folder: Path, keep_names: bool, force: bool
) -> GetReport:
    plan = dataset._backend.plan(Selection(dataset.name, prefix, attachments=True))
    if not plan.images:
        raise NotFound(f"There is no image or folder {prefix.rstrip('/')!r} in the dataset {dataset.name!r}.")
    stream = dataset._backend.stream(plan.selection, plan.slices())
    with terminal.progress("Writing", plan.images) as advance:
        return export(dataset, stream, prefix, folder, keep_names=keep_names, force=force, advance=advance)


def _get_file(stored: Stored, file: Path, force: bool) -> GetReport:
    from corevault_engine import records
    from corevault_engine.images.destination import Destination

    written = Destination(file.parent, force=force).write(file.name, records.to_file(stored, file.name))
    return GetReport(written=int(written), unchanged=int(not written))


def _summary(report: GetReport, dest: str) -> str:
    lines = [
        f"Wrote {counted(report.written, 'file')} to {dest}; "
        f"{report.unchanged:,} there already, {len(report.refused):,} refused."
    ]
    if report.renamed:
        lines.append(
            f"Added .png to {counted(report.renamed, 'name')}. --keep-names encodes by extension instead."
        )
    if report.label_files:
        lines.append(f"Labels and metadata are in {', '.join(report.label_files)}.")
    return "\n".join(lines)
