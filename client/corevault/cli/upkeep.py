"""`corevault verify`, `repair`, `compact`, `key` and `store`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.terminal import JsonFlag, counted

QuickFlag = Annotated[bool, typer.Option("--quick", help="Only list the shards, without reading them.")]

DAMAGE_LEFT = (
    "Some damage is left. Bring its store back, or use `corevault store replace OLD NEW`. "
    "For a new disk that is mounted in the same place, name that store twice."
)

key = typer.Typer(help="Rotate or back up the key.", no_args_is_help=True)
store = typer.Typer(help="Change the stores.", no_args_is_help=True)


@contextmanager
def _working(
    vault: str, doing: str, *, all_packs: bool = True
) -> Iterator[tuple[corevault.Vault, Callable[[int], None]]]:
    with (
        corevault.connect(vault) as opened,
        terminal.progress(doing, lambda: opened.status().packs if all_packs else None) as advance,
    ):
        yield opened, advance


def verify(quick: QuickFlag = False, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Read and authenticate every shard. Exits 4 if any is missing or damaged."""
    with _working(vault, "Verifying") as (opened, advance):
        report = opened._backend.verify(quick, advance)
    _show_health(report, json)
    if not report.sound:
        _advise(
            report,
            "`corevault repair` rebuilds shards, and `corevault store replace` moves off a dead store.",
        )
        raise typer.Exit(terminal.FOUND_SOMETHING)


def repair(quick: QuickFlag = False, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Rebuild missing and damaged shards and markers. Exits 1 if some are left."""
    with _working(vault, "Repairing") as (opened, advance):
        report = opened._backend.repair(quick, advance)
    _show_health(report, json)
    if not report.sound:
        _advise(report, DAMAGE_LEFT)
        raise typer.Exit(1)


def compact(
    now: Annotated[
        bool, typer.Option("--now", help="Erase old packs at once. Running readers may fail.")
    ] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Drop deleted images, merge small packs, and clear up after crashed writes."""
    with _working(vault, "Compacting", all_packs=False) as (opened, advance):
        report = opened._backend.compact(now, advance)
    _show_compaction(report, json)
    if report.left_behind:
        raise typer.Exit(1)


@key.command()
def rotate(vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Rewrite everything under a new key, or finish a rotation that was cut off."""
    from corevault_engine.vault.rotation import rotate_key

    with _working(vault, "Rewriting") as (opened, advance):
        engine = opened._engine
        report = rotate_key(engine, advance)
    _show_compaction(report, json)
    if engine.scheme.privacy == "encrypted":
        terminal.say(
            f"The new key is in {engine.keyring.file}. Older copies no longer open the vault: "
            "make a new backup with `corevault key export`, and give the file to every machine "
            "that opens the vault's folder."
        )
    if report.left_behind:
        raise typer.Exit(1)


@key.command()
def export(vault: VaultOption = "") -> None:
    """Print the key file, for a backup."""
    with corevault.connect(vault) as opened:
        sys.stdout.write(opened.export_key())


@store.command()
def replace(old: str, new: str, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Fill the store NEW, and use it in place of OLD, which may be dead or the same place."""
    from corevault_engine.vault.creation import pinned_location
    from corevault_engine.vault.replacement import replace_store

    with _working(vault, "Filling") as (opened, advance):
        engine = opened._engine
        report = replace_store(engine, old, new, advance)
    _show_health(report, json)
    if not report.sound:
        _advise(report, DAMAGE_LEFT)
    if {old, pinned_location(old, engine.config.folder)}.isdisjoint(engine.config.stores):
        terminal.say(
            f"{old} is no longer used. Its shards are left for you to wipe, unless {new} is the same place."
            if report.sound
            else f"{old} is no longer used. Keep its shards until `corevault verify` finds nothing."
        )
    if not report.sound:
        raise typer.Exit(1)


def _advise(report: corevault.HealthReport, on_damage: str) -> None:
    if any(store.problem or store.missing or store.damaged for store in report.stores):
        terminal.say(on_damage)
    if report.lost_packs:
        terminal.say(
            "If no store can bring back what is lost, put those images again or delete them. "
            "`corevault compact` then replaces the damaged packs."
        )
    if report.unknown_packs:
        terminal.say("The catalog is out of date. Make a new one with `corevault recover`.")


def _show_health(report: corevault.HealthReport, json: bool) -> None:
    if json:
        terminal.show_json(report)
        return
    terminal.show_table(
        ("store", "missing", "damaged", "rebuilt", "state"),
        (
            (
                s.location,
                s.missing,
                s.damaged,
                s.rebuilt,
                s.problem or ("faulty" if s.missing or s.damaged else "ok"),
            )
            for s in report.stores
        ),
    )
    terminal.show_names("At risk, on fewer than all stores", report.at_risk)
    terminal.show_names("Cannot be read now", report.lost)
    if report.unknown_packs:
        terminal.show(f"Not in the catalog: {counted(report.unknown_packs, 'pack')}.")
    terminal.show(f"Checked {counted(report.packs, 'pack')}{': all is sound' if report.sound else ''}.")


def _show_compaction(report: corevault.CompactReport, json: bool) -> None:
    if json:
        terminal.show_json(report)
        return
    terminal.show(
        f"Wrote {counted(report.written, 'pack')}, retired {report.retired:,} and erased {report.erased:,}."
    )
    if report.waiting:
        terminal.show(
            f"Kept for running readers, deleted images included: {counted(report.waiting, 'retired pack')}. "
            "`compact` erases them after 24 hours, and `compact --now` at once."
        )
    for reason in report.left_behind:
        terminal.show(f"Deleted bytes may remain. {reason}")
