"""The forms in which one image can be downloaded, and the choice among them by `Accept`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from corevault_engine import records, wire
from corevault_engine.images import pictures
from corevault_engine.results import ImageInfo, Stored
from corevault_services.problems import NotAcceptable

PNG, JSON, BYTES = "image/png", "application/json", "application/octet-stream"

_OWN_TYPES = {name: f"image/{name}" for name in ("avif", "bmp", "gif", "jpeg", "png", "tiff", "webp")}
ALL_TYPES = (*_OWN_TYPES.values(), BYTES, wire.NPY, wire.CORES)


def file_type(info: ImageInfo) -> str:
    """Anything that a browser might run is plain bytes."""
    return {"cores": PNG, "exact": _OWN_TYPES.get(info.format, BYTES), "attachment": BYTES}[info.kind]


def choose(info: ImageInfo, accept: str, has_view: bool) -> str:
    """`has_view`: a mode or an orientation was asked for, which no stored bytes can give."""
    offered = [] if has_view and info.kind == "exact" else [file_type(info)]
    offered += {"cores": [wire.NPY, wire.CORES], "exact": [PNG, wire.NPY], "attachment": []}[info.kind]
    offered = [media_type for media_type in (*offered, JSON) if not (has_view and media_type == wire.CORES)]
    best = max(offered, key=lambda media_type: _quality(media_type, accept or "*/*"))
    if not _quality(best, accept or "*/*"):
        raise NotAcceptable(f"{info.name!r} can be had as {', '.join(dict.fromkeys(offered))}.")
    return best


def _quality(media_type: str, accept: str) -> float:
    ranges: Sequence[str] = (media_type, f"{media_type.partition('/')[0]}/*", "*/*")
    qualities = {}
    for part in accept.lower().replace(" ", "").split(","):
        weight = re.search(r";q=([01](\.\d*)?)", part)
        qualities[part.partition(";")[0]] = float(weight[1]) if weight else 1.0
    return next((qualities[name] for name in ranges if name in qualities), 0.0)


def memory(info: ImageInfo, media_type: str, has_view: bool) -> int:
    """The bytes of the record, and of its pixels if it has to be decoded."""
    as_it_is = wire.CORES if info.kind == "cores" else file_type(info)
    if info.kind == "attachment" or (media_type == as_it_is and not has_view):
        return info.size
    return info.size + math.prod(info.shape) * np.dtype(info.dtype).itemsize


def render(stored: Stored, media_type: str, mode: str | None, orientation: str) -> bytes:
    info, has_view = stored.info, (mode, orientation) != (None, "upright")
    if media_type == wire.CORES:
        return records.split_cores(stored)[1]
    if media_type == wire.NPY:
        return wire.to_npy(records.to_pixels([stored], mode, orientation)[0])
    if media_type == file_type(info) and (not has_view or info.kind == "attachment"):
        return records.to_file(stored)
    if mode == "index":
        raise NotAcceptable(f"Class numbers come as {wire.NPY}. Ask for that in `Accept`.")
    shown = "rgb" if info.kind == "exact" else mode
    return pictures.export(records.to_pixels([stored], shown, orientation)[0], b"")
