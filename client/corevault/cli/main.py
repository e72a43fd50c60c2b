"""The commands, and how their errors end the process."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from corevault.cli import (
    audit,
    classify,
    compare,
    demo,
    get,
    key,
    listing,
    put,
    rm,
    screen,
    serve,
    store,
    terminal,
    tokens,
    upkeep,
    vaults,
)
from corevault.cli.options import VAULT_HELP
from corevault_engine.errors import Error
from corevault_engine.garbage import rare_collections

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("corevault"))
        raise typer.Exit


@app.callback()
def corevault(
    context: typer.Context,
    vault: Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help=VAULT_HELP)] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Image datasets on storage that you do not trust.

    Exit codes: 0 done; 1 failed; 2 wrong usage; 3 done, but some inputs were refused;
    4 verify, recover or audit found something.
    """
    if context.invoked_subcommand in ("get", "ls", "put", "rm", "status"):
        context.with_resource(rare_collections())  # which also speeds up their imports


for command in (
    demo.demo,
    vaults.init,
    put.put,
    get.get,
    listing.ls,
    rm.rm,
    vaults.status,
    upkeep.verify,
    upkeep.repair,
    upkeep.compact,
    vaults.recover,
    audit.audit,
    classify.classify,
    screen.screen,
    compare.compare,
    serve.serve,
):
    app.command()(command)
app.add_typer(tokens.app, name="token")
app.add_typer(key.app, name="key")
app.add_typer(store.app, name="store")


def run(arguments: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python spends a tenth of a second on freeing its modules
    try:
        try:
            app(arguments, prog_name="corevault")
        finally:
            sys.stdout.flush()
    except Error as error:
        terminal.say(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            terminal.say(f"{error.filename or 'The output'}: {error.strerror or error}.")
        sys.stdout = None  # or Python would try the flush again, and complain, as it exits
        sys.exit(1)
