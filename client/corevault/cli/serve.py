"""`corevault serve`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption
from corevault_engine.errors import InvalidArgument


class ServiceChoice(StrEnum):
    INGEST = "ingest"
    RECONSTRUCTION = "reconstruction"
    AUDIT = "audit"
    CONSOLE = "console"


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    service: Annotated[
        list[ServiceChoice] | None, typer.Option(help="Run only these. [default: all]")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A timm name or torch.export file that /classify may run.")
    ] = None,
    access_log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Record which token read, wrote or deleted which image."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    max_requests: Annotated[int, typer.Option(min=1, help="More at one time are answered with 429.")] = 256,
    vault: VaultOption = "",
) -> None:
    """Serve the vault over REST, with a web console."""
    if bool(tls_cert) != bool(tls_key):
        raise InvalidArgument("Give --tls-cert and --tls-key together.")
    with corevault.connect(vault) as opened:
        engine = opened._engine
        from corevault_services import server

        if not opened.tokens():
            terminal.say("No token exists yet. Make one: corevault token create --scope read --scope write")
        services = [choice.value for choice in service or ServiceChoice]
        options = server.Options(services, model or (), access_log, max_requests)
        server.serve(engine, options, host, port, (tls_cert, tls_key) if tls_cert and tls_key else None)
