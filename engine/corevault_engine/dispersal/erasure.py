"""Systematic k-of-n Reed-Solomon over a Cauchy matrix.

The library's fragment headers depend only on a piece's size and position, so they are not stored.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from corevault_engine.errors import Unavailable


def split(data: bytes, needed: int, total: int) -> list[bytes]:
    """`total` pieces, of which the first `needed` are `data`. Its length is a multiple of `needed`."""
    size = len(data) // needed
    if needed == total:
        return [data[start : start + size] for start in range(0, len(data), size)]
    return [fragment[-size:] for fragment in _driver(needed, total).encode(data)]


def join(pieces: Mapping[int, bytes], needed: int, total: int) -> bytes:
    """The data, from `needed` or more pieces by position. A wrong piece gives wrong data."""
    positions = sorted(pieces)[:needed]
    if positions == list(range(needed)):
        return b"".join(pieces[position] for position in positions)
    headers = _headers(needed, total, len(pieces[positions[0]]))
    return bytes(_driver(needed, total).decode([headers[at] + pieces[at] for at in positions]))


@lru_cache(maxsize=256)
def _headers(needed: int, total: int, piece_size: int) -> list[bytes]:
    return [fragment[:-piece_size] for fragment in _driver(needed, total).encode(bytes(needed * piece_size))]


@cache
def _driver(needed: int, total: int) -> Any:
    try:
        from pyeclib.ec_iface import ECDriver
    except ModuleNotFoundError:
        raise Unavailable(
            "An embedded vault needs pyeclib, which is built for Linux only. "
            "Run `corevault serve` on Linux, and connect to its URL from here."
        ) from None
    return ECDriver(k=needed, m=total - needed, ec_type="isa_l_rs_cauchy")
