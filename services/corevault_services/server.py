"""Running the application on uvicorn."""

import importlib
import logging
import socket
from pathlib import Path

import uvicorn

from corevault_engine import heap, recording
from corevault_engine.errors import InvalidArgument, Unavailable
from corevault_engine.vault.opened import OpenVault
from corevault_services.app import build_app
from corevault_services.logs import JsonLines, log
from corevault_services.state import Options as Options

STOP_SECONDS = 30  # what running requests get to finish in
KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection


class Server:
    """Listens from the moment that it is made, and answers once it runs."""

    def __init__(
        self, vault: OpenVault, options: Options, host: str, port: int, tls: tuple[Path, Path] | None = None
    ) -> None:
        config = uvicorn.Config(
            build_app(vault, options),
            log_config=None,
            access_log=False,  # it would log image names
            server_header=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
            ssl_certfile=tls[0] if tls else None,
            ssl_keyfile=tls[1] if tls else None,
        )
        try:
            config.load()
        except OSError as error:
            raise InvalidArgument(f"The TLS certificate and key cannot be used: {error}") from None
        self._uvicorn, self._socket = uvicorn.Server(config), _listen(host, port)
        shown = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{shown}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Until SIGTERM, SIGINT or `stop`."""
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def serve(vault: OpenVault, options: Options, host: str, port: int, tls: tuple[Path, Path] | None) -> None:
    if vault.scheme.privacy == "encrypted":
        vault.current_key()  # a missing key is reported now, not at the first request
    if options.models and "reconstruction" in options.services:
        importlib.import_module("corevault_engine.inference.models")  # so is a missing extra
    heap.share_one_heap()
    server = Server(vault, options, host, port, tls)
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)
    recording.compile_kernels()
    log.info("listening", extra={"fields": {"url": server.url, "services": list(options.services)}})
    server.run()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
