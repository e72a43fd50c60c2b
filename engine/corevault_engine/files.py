"""Local files that appear whole or not at all."""

import errno
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corevault_engine.errors import DiskFull, Unavailable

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


def remove_partials(path: Path) -> None:
    """What cut-off writes of `path` left. No other write of it may be under way."""
    for partial in path.parent.glob(f"{glob.escape(path.name[:48])}.{'[0-9a-f]' * 16}{PARTIAL_SUFFIX}"):
        partial.unlink(missing_ok=True)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """With its parents, so that it survives a power cut."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode, parents=True, exist_ok=True)
    for path in new:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's failures at `path` into errors for users."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise DiskFull(f"The disk of {path} is full. Make room, then run the command again.") from None
        raise Unavailable(f"{path} cannot be used: {error.strerror or error}.") from None
