"""`corevault store`."""

import typer

from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.reports import DAMAGE_LEFT, advise, show_health, working
from corevault.cli.terminal import JsonFlag

app = typer.Typer(help="Change the stores.", no_args_is_help=True)


@app.command()
def replace(old: str, new: str, vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Fill the store NEW, and use it in place of OLD, which may be dead or the same place."""
    from corevault_engine.vault.creation import pinned_location
    from corevault_engine.vault.replacement import replace_store

    with working(vault, "Filling") as (opened, advance):
        engine = opened._engine
        report = replace_store(engine, old, new, advance)
    show_health(report, json)
    if not report.sound:
        advise(report, DAMAGE_LEFT)
    if {old, pinned_location(old, engine.config.folder)}.isdisjoint(engine.config.stores):
        terminal.say(
            f"{old} is no longer used. Its shards are left for you to wipe, unless {new} is the same place."
            if report.sound
            else f"{old} is no longer used. Keep its shards until `corevault verify` finds nothing."
        )
    if not report.sound:
        raise typer.Exit(1)
