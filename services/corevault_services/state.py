"""What one process's routes share. All that lasts is in the catalog and the stores."""

from collections.abc import Sequence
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


class Service:
    def __init__(self, vault: OpenVault, options: Options) -> None:
        self.vault, self.options = vault, options
        self.models = tuple(options.models)
        self.writer = GroupWriter(vault)
        self.access_log = AccessLog(options.access_log)
        self.redact = Redactor(vault)
        self.requests = Allowance(options.max_requests)
        self.upload_bytes = Allowance(options.max_upload_bytes)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ThisService = Annotated[Service, Depends(_service)]
