"""`corevault token`."""

import re
import time
from datetime import UTC, datetime
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault.cli.terminal import JsonFlag
from corevault_engine.access import SCOPES
from corevault_engine.errors import InvalidArgument

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600}

app = typer.Typer(help="Make, list and revoke the tokens that the services take.", no_args_is_help=True)


@app.command()
def create(
    scope: Annotated[list[str], typer.Option(help=f"One or more of: {', '.join(SCOPES)}.")],
    more_scopes: Annotated[
        list[str] | None, typer.Argument(metavar="SCOPE", help="More scopes, as in --scope read write.")
    ] = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Limit it to these. [default: all]")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="AGE", help="As 90s, 15m, 12h or 30d. [default: never]")
    ] = None,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    scopes = [part for given in (*scope, *(more_scopes or ())) for part in given.split(",")]
    with corevault.connect(vault) as opened:
        new = opened.create_token(scopes, dataset or (), expires_in=_seconds(expires), name=name)
    if json:
        terminal.show_json(new)
    else:
        print(new.token)


@app.command("list")
def list_tokens(vault: VaultOption = "", json: JsonFlag = False) -> None:
    """List the tokens, by id."""
    with corevault.connect(vault) as opened:
        tokens = opened.tokens()
    if json:
        for token in tokens:
            terminal.show_json(token)
        return
    terminal.show_table(
        ("id", "name", "scopes", "datasets", "state"),
        ((t.id, t.name or "-", ",".join(t.scopes), ",".join(t.datasets) or "all", _state(t)) for t in tokens),
    )


@app.command()
def revoke(token_id: Annotated[str, typer.Argument(metavar="ID")], vault: VaultOption = "") -> None:
    """Stop a token working, at once and on every replica."""
    with corevault.connect(vault) as opened:
        terminal.show(f"Revoked {opened.revoke_token(token_id).id}.")


def _seconds(age: str | None) -> float | None:
    if age is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", age.strip())):
        raise InvalidArgument(f"--expires takes a number and s, m, h or d, as in 30d; not {age!r}.")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def _state(token: corevault.TokenInfo) -> str:
    if token.revoked or token.expires is None:
        return "revoked" if token.revoked else "valid"
    when = datetime.fromtimestamp(token.expires, UTC).strftime("%Y-%m-%d %H:%M UTC")
    return f"{'expired' if token.expires <= time.time() else 'valid until'} {when}"
