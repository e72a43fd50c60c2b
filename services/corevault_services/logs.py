"""The service's log, which holds no token or image name, and the access log, which names images."""

import json
import logging
import os
import threading
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from corevault_engine.files import explained

log = logging.getLogger("corevault.service")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _now(), "level": record.levelname.lower(), "event": record.getMessage().strip()}
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may name an image, so only its type and its frames are kept.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["frames"] = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        return json.dumps(line | getattr(record, "fields", {}))


class AccessLog:
    def __init__(self, path: Path | None) -> None:
        self._path, self._lock = path, threading.Lock()
        self._append("")

    def record(self, token_id: str, action: str, dataset: str, names: Iterable[str]) -> None:
        if self._path:
            shared = {"time": _now(), "token": token_id, "action": action, "dataset": dataset}
            self._append("".join(json.dumps(shared | {"name": name}) + "\n" for name in names))

    def _append(self, lines: str) -> None:
        if not self._path:
            return
        # Opened each time, so that the file can be rotated.
        with (
            self._lock,
            explained(self._path),
            open(
                self._path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)
            ) as file,
        ):
            file.write(lines.encode())
