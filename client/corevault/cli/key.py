"""`corevault key`."""

import sys

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.reports import show_compaction, working
from corevault.cli.terminal import JsonFlag

app = typer.Typer(help="Rotate or back up the key.", no_args_is_help=True)


@app.command()
def rotate(vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Rewrite everything under a new key, or finish a rotation that was cut off."""
    from corevault_engine.vault.rotation import rotate_key

    with working(vault, "Rewriting") as (opened, advance):
        engine = opened._engine
        report = rotate_key(engine, advance)
    show_compaction(report, json)
    if engine.scheme.privacy == "encrypted":
        terminal.say(
            f"The new key is in {engine.keyring.file}. Older copies no longer open the vault: "
            "make a new backup with `corevault key export`, and give the file to every machine "
            "that opens the vault's folder."
        )
    if report.left_behind:
        raise typer.Exit(1)


@app.command()
def export(vault: VaultOption = "") -> None:
    """Print the key file, for a backup."""
    with corevault.connect(vault) as opened:
        sys.stdout.write(opened.export_key())
