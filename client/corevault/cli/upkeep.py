"""`corevault verify`, `repair` and `compact`."""

from typing import Annotated

import typer

from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.reports import DAMAGE_LEFT, advise, show_compaction, show_health, working
from corevault.cli.terminal import JsonFlag

QuickFlag = Annotated[bool, typer.Option("--quick", help="Only list the shards, without reading them.")]


def verify(quick: QuickFlag = False, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Read and authenticate every shard. Exits 4 if any is missing or damaged."""
    with working(vault, "Verifying") as (opened, advance):
        report = opened._backend.verify(quick, advance)
    show_health(report, json)
    if not report.sound:
        advise(
            report,
            "`corevault repair` rebuilds shards, and `corevault store replace` moves off a dead store.",
        )
        raise typer.Exit(terminal.FOUND_SOMETHING)


def repair(quick: QuickFlag = False, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Rebuild missing and damaged shards and markers. Exits 1 if some are left."""
    with working(vault, "Repairing") as (opened, advance):
        report = opened._backend.repair(quick, advance)
    show_health(report, json)
    if not report.sound:
        advise(report, DAMAGE_LEFT)
        raise typer.Exit(1)


def compact(
    now: Annotated[
        bool, typer.Option("--now", help="Erase old packs at once. Running readers may fail.")
    ] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Drop deleted images, merge small packs, and clear up after crashed writes."""
    with working(vault, "Compacting", all_packs=False) as (opened, advance):
        report = opened._backend.compact(now, advance)
    show_compaction(report, json)
    if report.left_behind:
        raise typer.Exit(1)
