"""The files of a tar or zip archive, streamed without unpacking.

An archive is read twice, as labels may come after the images that they describe.
"""

import lzma
import posixpath
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple, cast

from corevault_engine.errors import BadInput
from corevault_engine.images.inventory import (
    Inventory,
    is_junk_file,
    is_junk_folder,
    restored,
    sample_key,
    storable,
)
from corevault_engine.images.items import Item, Refusal
from corevault_engine.images.label_files import is_label_file
from corevault_engine.images.names import IMAGE_SUFFIXES, class_folder, excerpt, suffix
from corevault_engine.images.sources import check_size
from corevault_engine.limits import MAX_LABEL_BYTES, MAX_NAME_BYTES

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_UNREADABLE = (*_DAMAGE, RuntimeError, UnicodeError)  # zipfile's, for a password or an unknown compression
_UTF8_FLAG = 0x800
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS members (name PRIMARY KEY, sample, is_image, class, target) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS samples ON members (sample) WHERE is_image;
    CREATE INDEX IF NOT EXISTS links ON members (target) WHERE target IS NOT NULL;
    DELETE FROM members;
"""


class DamagedArchive(BadInput):
    """Raised before any of the archive's files is yielded."""


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]
    target: str | None = None  # of a link


def is_archive(path: Path) -> bool:
    """By name where it has an extension, as .npz and .docx files are zip archives too."""
    if path.suffix:
        return path.name.lower().endswith((".zip", ".tar.zst", *TAR_SUFFIXES))
    with suppress(*_DAMAGE):
        return _is_zip(path) or tarfile.is_tarfile(path)
    return False


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def count_archive(path: Path) -> int | None:
    """None for a tar archive, which has no index."""
    with suppress(*_UNREADABLE):
        if _is_zip(path):
            return sum(
                not is_label_file(member.name) and suffix(member.name) != "cls" for member in _members(path)
            )
    return None


def walk_archive(path: Path, inventory: Inventory, prefix: str = "") -> Iterator[Item | Refusal]:
    """`prefix` goes before each name."""
    try:
        _survey(path, inventory, prefix)
    except _UNREADABLE as error:
        cause = excerpt(str(error).partition("\n")[0].rstrip(":"))
        raise DamagedArchive(
            f"{excerpt(path.name)} is truncated, damaged, or not a zip or tar (plain, gzip, bzip2 or xz) "
            f"archive: {cause}. Replace it with a sound copy."
        ) from error
    database = inventory.database

    def is_member(name: str) -> bool:
        query = "SELECT 1 FROM members WHERE name = ?"
        return bool(database.execute(query, (storable(name.removeprefix(prefix)),)).fetchone())

    def describe(name: str, content: bytes) -> Item | Refusal:
        others = lambda other: other != prefix + name and is_member(other)  # noqa: E731
        return inventory.describe(prefix + name, content, class_folder(_composed(name)), others)

    for member in _members(path):
        if member.target is not None or is_label_file(member.name) or _is_class(inventory, member.name):
            continue
        try:
            check_size(member.size)
            with member.open() as file:
                content = file.read(member.size)
        except BadInput as error:
            yield Refusal(excerpt(prefix + member.name), error)
        except _UNREADABLE as error:
            cause = "it needs a password" if "password" in str(error) else excerpt(str(error))
            message = f"It cannot be read from the archive: {cause}. Unpack it with another tool."
            yield Refusal(excerpt(prefix + member.name), BadInput(message))
        else:
            yield describe(member.name, content)
            # A link is served with its target, as a compressed archive cannot go back.
            links = "DELETE FROM members WHERE target = ? RETURNING name"
            for (link,) in database.execute(links, (storable(member.name),)).fetchall():
                yield describe(restored(link), content)
    for (link,) in database.execute("SELECT name FROM members WHERE target IS NOT NULL"):
        message = "It is a link to no file in the archive. Pack the file itself (tar --dereference)."
        yield Refusal(excerpt(prefix + restored(link)), BadInput(message))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name[: 3 * MAX_NAME_BYTES])


def _survey(path: Path, inventory: Inventory, prefix: str) -> None:
    database = inventory.database
    database.executescript(_SCHEMA)
    for member in _members(path):
        name, label = member.name, None
        if member.target is None and is_label_file(name):
            with member.open() as file:
                inventory.add_label_file(prefix + name, file)
            continue
        if member.target is None and suffix(name) == "cls":
            with member.open() as file:
                label = file.read(MAX_LABEL_BYTES + 1)
        target = None if member.target is None else storable(member.target)
        database.execute(
            "INSERT OR IGNORE INTO members VALUES (?, ?, ?, ?, ?)",
            (storable(name), storable(sample_key(name)), suffix(name) in IMAGE_SUFFIXES, label, target),
        )
    classes = """
        SELECT name, class, EXISTS (SELECT 1 FROM members WHERE is_image AND sample = own.sample)
        FROM members AS own WHERE class IS NOT NULL
    """
    for stored, label, has_image in database.execute(classes):
        if not (has_image and inventory.add_class(prefix + restored(stored), BytesIO(label))):
            database.execute("UPDATE members SET class = NULL WHERE name = ?", (stored,))


def _is_class(inventory: Inventory, name: str) -> bool:
    query = "SELECT 1 FROM members WHERE name = ? AND class IS NOT NULL"
    return suffix(name) == "cls" and bool(inventory.database.execute(query, (storable(name),)).fetchone())


def _members(path: Path) -> Iterator[_Member]:
    for member in _zip_members(path) if _is_zip(path) else _tar_members(path):
        *folders, base = parts = [part for part in member.name.split("/") if part != "."] or [""]
        if not is_junk_file(base) and not any(map(is_junk_folder, folders)):
            yield member._replace(name="/".join(parts))


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.replace("\\", "/")  # as Windows PowerShell writes them
            if not entry.flag_bits & _UTF8_FLAG:
                with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
                    name = name.encode("cp437").decode()
            if name.endswith("/"):
                continue
            target = None
            if stat.S_ISLNK(entry.external_attr >> 16):
                with archive.open(entry) as link:
                    target = _resolve(name, link.read(MAX_NAME_BYTES).decode(errors="surrogateescape"))
            yield _Member(name, entry.file_size, partial(archive.open, entry), target)


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path, encoding="utf-8") as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or tarfile would keep them all
            if entry.isreg() or entry.islnk() or entry.issym():
                base = entry.name if entry.issym() else ""
                target = None if entry.isreg() else _resolve(base, entry.linkname)
                opener = cast("Callable[[], IO[bytes]]", partial(archive.extractfile, entry))
                yield _Member(entry.name, entry.size, opener, target)
        # tarfile takes a cut or damaged header for the end. A real end is zeros, then gzip's checksum.
        stream = cast("IO[bytes]", archive.fileobj)
        if stream.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("it ends too soon")
        while rest := stream.read(1 << 16):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("a header is damaged, or archives were joined with cat")


def _resolve(link: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
