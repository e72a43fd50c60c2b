"""A store in a local or mounted folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corevault_engine.files import is_disk_full, make_folder, sync_folder, write_atomically
from corevault_engine.stores.protocol import Listed, NoSuchObject, StoreError, StoreFull


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.location = str(folder)

    @property
    def site(self) -> str:
        with self._errors():
            device = self.folder.stat().st_dev
        return f"disk {os.major(device)}:{os.minor(device)}"

    def file_system(self) -> str:
        """The one that a write would land on now. Unlike `site`, it stays the same over a reboot."""
        with self._errors():
            folder = Path(os.path.realpath(self.folder))
            mount_point = next(filter(mount_points().__contains__, (folder, *folder.parents)), "/")
            nearest = next(filter(Path.exists, (folder, *folder.parents)))
            return f"{os.statvfs(nearest).f_fsid:x} at {mount_point}"

    def prepare(self) -> None:
        with self._errors():
            make_folder(self.folder)

    def read(self, name: str, start: int, length: int) -> bytes:
        with self._errors(), (self.folder / name).open("rb") as file:
            file.seek(start)
            return file.read(length)

    def write(self, name: str, data: bytes) -> None:
        with self._errors():
            write_atomically(self.folder / name, data)

    def delete(self, name: str) -> None:
        with self._errors():
            (self.folder / name).unlink(missing_ok=True)
            sync_folder(self.folder)

    def list(self) -> Iterator[Listed]:
        with self._errors():
            yield from _files(self.folder, "")

    def keeps_versions(self) -> bool:
        return False

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if self.folder.is_dir():
                raise NoSuchObject("the shard is missing") from None
            raise StoreError("no such folder: is the disk mounted?") from None
        except OSError as error:
            if is_disk_full(error):
                raise StoreFull("the disk is full") from None
            raise StoreError((error.strerror or str(error)).lower()) from None


def mount_points() -> set[Path]:
    """`os.path.ismount` misses a folder that is bound from the same file system."""
    escaped = (line.split(b" ")[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines())
    return {Path(os.fsdecode(point.decode("unicode_escape").encode("latin-1"))) for point in escaped}


def _files(folder: Path, prefix: str) -> Iterator[Listed]:
    with os.scandir(folder) as entries:
        for entry in entries:
            # A file may go while it is listed, and lost+found is not ours to read.
            with suppress(FileNotFoundError, PermissionError):
                if entry.is_dir(follow_symlinks=False):
                    yield from _files(Path(entry.path), f"{prefix}{entry.name}/")
                elif entry.is_file():
                    facts = entry.stat()
                    yield Listed(prefix + entry.name, facts.st_size, facts.st_mtime)
