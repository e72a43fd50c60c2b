"""Local files that appear whole or not at all."""

import os
import secrets
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


def write_atomically(
    path: Path, data: bytes | bytearray, *, mode: int = 0o666, durable: bool = True, replace: bool = True
) -> None:
    """Raises FileExistsError if `path` exists and `replace` is false. `durable` survives a power cut."""
    # 48 characters of any script leave room for the suffix within a file name's 255 bytes.
    partial = path.with_name(f"{path.name[:48]}.{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if replace:
            partial.replace(path)
        else:
            path.hardlink_to(partial)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
