"""The folder that `get` writes into."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corevault_engine.errors import BadInput, Conflict
from corevault_engine.files import explained, write_atomically
from corevault_engine.images.label_export import LabelFiles
from corevault_engine.images.names import clean_name

__all__ = ["Destination", "LabelFiles"]

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # exFAT, and most mounted buckets
_UNFIT_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EISDIR, errno.EEXIST)
_COMPARED_AT_ONCE = 1 << 20


class Destination:
    def __init__(self, folder: Path, *, force: bool) -> None:
        self.folder = Path(folder)
        self.force = force
        with explained(self.folder):
            if self.folder.exists() and not self.folder.is_dir():
                raise Conflict(f"{self.folder} is a file. Name a folder to write into.")

    def write(self, name: str, data: bytes) -> bool:
        """False if the same bytes were already there. Safe to call from several threads."""
        name = clean_name(name)
        path = self.folder / name
        with explained(path), _name_must_fit(path):
            self._make_folders(name, path)
            if not os.path.lexists(path) and self._create(path, data):
                return True
            if _holds(path, data):
                return False
            if not self.force:
                raise Conflict(f"{path} exists and differs. Pass --force to replace it.")
            write_atomically(path, data, durable=False)  # replaces a symlink itself, not its target
        return True

    def _make_folders(self, name: str, path: Path) -> None:
        parts = Path(name).parts
        if len(parts) != name.count("/") + 1 or Path(name).anchor:  # '\' and 'C:' on Windows
            raise BadInput(f"This file system cannot hold the name {name!r}. Use `download` for it.")
        folder = self.folder
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        for part in parts[:-1]:
            folder /= part
            if not os.path.lexists(folder):
                folder.mkdir(exist_ok=True)
            if not stat.S_ISDIR(folder.lstat().st_mode):
                raise BadInput(
                    f"{path} cannot be written, as {folder} is a file or a symlink. "
                    "Move that away, or choose another destination."
                )

    def _create(self, path: Path, data: bytes) -> bool:
        """False if another writer came first."""
        try:
            write_atomically(path, data, durable=False, replace=False)
        except FileExistsError:
            return False
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            write_atomically(path, data, durable=False)
        return True


@contextmanager
def _name_must_fit(path: Path) -> Iterator[None]:
    """These failures concern one name, so the other files can still be written."""
    try:
        yield
    except (OSError, UnicodeError) as error:
        code = error.errno if isinstance(error, OSError) else errno.EILSEQ
        if code not in _UNFIT_NAME:
            raise
        raise BadInput(
            f"{path} cannot be written: {os.strerror(code)}. Use `download` for it, or another destination."
        ) from error


def _holds(path: Path, data: bytes) -> bool:
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "")
    if not stat.S_ISREG(status.st_mode) or status.st_size != len(data):
        return False
    with path.open("rb") as file:
        starts = range(0, len(data), _COMPARED_AT_ONCE)
        return all(
            file.read(_COMPARED_AT_ONCE) == data[start : start + _COMPARED_AT_ONCE] for start in starts
        )
