"""Plain files, by the bytes that give their formats away."""

from collections.abc import Sequence
from typing import NamedTuple

from corevault_engine.audit.pieces import Piece
from corevault_engine.audit.report import Finding

SIGNATURES = "file signatures"
_SHOWN = 3


class _Signature(NamedTuple):
    kind: str
    mark: bytes  # four bytes or more, or shards would show it by chance too often
    offset: int | None = 0  # in the object; None for anywhere, as in a pack that was never sealed


_KNOWN = (
    _Signature("PNG", b"\x89PNG\r\n\x1a\n", None),
    _Signature("JPEG", b"\x10JFIF\0", None),
    _Signature("NumPy array", b"\x93NUMPY", None),
    _Signature("DICOM", b"1.2.840.10008.", None),
    *(_Signature("JPEG", b"\xff\xd8\xff" + bytes([marker])) for marker in b"\xdb\xe0\xe1\xe2\xee\xfe"),
    *(_Signature("TIFF", mark) for mark in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    *(_Signature("gzip", b"\x1f\x8b\x08" + flags) for flags in (b"\0", b"\x08")),
    _Signature("GIF", b"GIF8"),
    _Signature("WebP", b"WEBP", 8),
    _Signature("AVIF, HEIF or video", b"ftyp", 4),
    _Signature("JPEG 2000", b"\0\0\0\x0cjP  "),
    _Signature("PDF", b"%PDF-"),
    _Signature("zip", b"PK\x03\x04"),
    _Signature("tar", b"ustar", 257),
    _Signature("xz", b"\xfd7zXZ\0"),
    _Signature("bzip2", b"1AY&SY", 4),
    _Signature("Zstandard", b"\x28\xb5\x2f\xfd"),
    _Signature("7z", b"7z\xbc\xaf\x27\x1c"),
    _Signature("Parquet", b"PAR1"),
    _Signature("HDF5", b"\x89HDF\r\n\x1a\n"),
    _Signature("SQLite database", b"SQLite format 3\0"),
    _Signature("corevault key", b'{"vault": "'),
)


def signatures(pieces: Sequence[Piece]) -> Finding:
    if not pieces:
        return Finding(SIGNATURES, "nothing is stored")
    found = [(kind, piece) for piece in pieces if (kind := file_kind(piece))]
    if not found:
        return Finding(SIGNATURES, f"none in {len(pieces)} pieces", 1.0)
    starts, anywhere = sum(not piece.offset for piece in pieces), sum(len(piece.data) for piece in pieces)
    expected = sum(
        (anywhere if known.offset is None else starts) / 256 ** len(known.mark) for known in _KNOWN
    )
    found.sort(key=lambda pair: pair[1].block is not None)
    places = list(dict.fromkeys(f"{kind} in {piece.origin}" for kind, piece in found))
    more = [f"and {len(places) - _SHOWN} more"] if len(places) > _SHOWN else []
    return Finding(SIGNATURES, "; ".join(places[:_SHOWN] + more), expected / len(found))


def file_kind(piece: Piece) -> str | None:
    for kind, mark, offset in _KNOWN:
        if mark in piece.data if offset is None else not piece.offset and piece.data.startswith(mark, offset):
            return kind
    return None
