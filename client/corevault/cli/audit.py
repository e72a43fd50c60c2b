"""`corevault audit`."""

from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.terminal import JsonFlag
from corevault_engine.audit import wording
from corevault_engine.audit.report import AuditReport
from corevault_engine.errors import Conflict, NotFound
from corevault_engine.files import explained, write_atomically


def audit(
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report with charts, as one file.")
    ] = None,
    cores: Annotated[
        bool,
        typer.Option("--cores", help="Also show what your images' cores would give away without sealing."),
    ] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Test a sample of what the stores hold for leaks. Exits 4 if one is detected."""
    if report:
        _check_destination(report)
    with corevault.connect(vault) as opened:
        found = opened.audit(cores=cores)
    if json:
        terminal.show_json(found)
    else:
        _show(found, cores)
    if report:
        write_report(found, report)
        terminal.say(f"Wrote {report}.")
    if found.broken:
        raise typer.Exit(1)
    if found.verdict == "leak detected":
        raise typer.Exit(terminal.FOUND_SOMETHING)


def write_report(found: AuditReport, file: Path) -> None:
    from corevault_engine.audit.page import render

    with explained(file):
        write_atomically(file, render(found).encode(errors="backslashreplace"), durable=False)


def _check_destination(file: Path) -> None:
    """An earlier report is replaced, and nothing else is."""
    from corevault_engine.audit.page import OPENING

    with explained(file):
        if not file.parent.is_dir():
            raise NotFound(f"There is no folder {file.parent} to write the report in. Make it first.")
        if file.is_file():
            with file.open("rb") as existing:
                if OPENING.encode().startswith(existing.read(len(OPENING))):
                    return
        if file.exists():
            raise Conflict(f"{file} exists, and is not an audit's report. Name another file.")


def _show(found: AuditReport, cores: bool) -> None:
    terminal.show(wording.sample_line(found))
    terminal.show_table(wording.FINDING_HEADER, map(wording.finding_row, found.content.findings))
    outcomes = (f"{control.name} {wording.control_outcome(control)}" for control in found.controls)
    terminal.show(f"\nControls: {', '.join(outcomes)}.")
    _show_section("Exposure:", wording.exposure_lines(found))
    if cores:
        lines = wording.own_cores_lines(found.own_cores) if found.own_cores else [wording.NO_OWN_CORES]
        _show_section("Without sealing (no part of the verdict):", lines)
    _show_section(f"\nVerdict: {found.verdict}", found.reasons)


def _show_section(title: str, lines: list[str]) -> None:
    terminal.show("\n  ".join([title, *map(terminal.printable, lines)]))
