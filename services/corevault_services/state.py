"""What one process's routes share. All that lasts is in the catalog and the stores."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from corevault_engine.limits import MAX_FILE_BYTES
from corevault_engine.vault.grouping import GroupWriter
from corevault_engine.vault.opened import OpenVault
from corevault_services.allowance import Allowance
from corevault_services.logs import AccessLog
from corevault_services.redaction import Redactor

SERVICES = ("ingest", "reconstruction", "audit", "console")


@dataclass(frozen=True)
class Options:
    services: Sequence[str] = SERVICES
    models: Sequence[str] = ()  # the only ones that `classify` may load
    access_log: Path | None = None
    max_requests: int = 256
    max_upload_bytes: int = 2 * MAX_FILE_BYTES  # of all the files that are arriving at one time
    max_download_bytes: int = MAX_FILE_BYTES  # of the large files and pixels that are being made or sent
    max_large_batches: int = 16  # each holds some packs' worth of files


class Service:
    def __init__(self, vault: OpenVault, options: Options) -> None:
        self.vault, self.options = vault, options
        self.models = tuple(options.models)
        self.writer = GroupWriter(vault)
        access_log = options.access_log and options.access_log.absolute()
        self.access_log = AccessLog(access_log)
        self.redact = Redactor(vault, access_log)
        self.requests = Allowance(options.max_requests)
        self.upload_bytes = Allowance(options.max_upload_bytes)
        self.download_bytes = Allowance(options.max_download_bytes)
        self.large_batches = Allowance(options.max_large_batches)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _held() -> AsyncIterator[ExitStack]:
    with ExitStack() as held:
        yield held


ThisService = Annotated[Service, Depends(_service)]
Held = Annotated[ExitStack, Depends(_held)]  # closed once the response has been sent
