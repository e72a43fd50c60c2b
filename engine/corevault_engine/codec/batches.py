"""Run the kernels on a batch of images: one call, without the GIL, however many there are."""

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corevault_engine.codec.container import Header, corrupt, read_header, write_header
from corevault_engine.codec.decoder import ALL_TILES, decode_jobs
from corevault_engine.codec.encoder import encode_jobs
from corevault_engine.codec.layout import COLOUR, HT, JOB, WORKSPACE
from corevault_engine.codec.model import Array, aligned_record, trained_model, untouched_bytes
from corevault_engine.errors import BadInput

Pixels = NDArray[np.uint8]


class Coded(NamedTuple):
    data: bytes
    psnr: float  # of the decoded pixels, in dB; infinite when they equal the image


class _Thread(threading.local):
    def __init__(self) -> None:
        self.workspace = aligned_record(WORKSPACE)
        self.address = self.workspace.ctypes.data


this_thread = _Thread()


def encode_batch(images: Sequence[Pixels], psnr: float, format: str, model: Array) -> list[Coded]:
    """`images` are checked and contiguous."""
    if not images:
        return []
    # A little less, so that rounding never reports under the floor.
    allowed = 255**2 * 10 ** (-float(psnr) / 10) * (1 - 1e-9)
    flags = HT if format == "ht" else 0
    rooms = [image.size // 2 + 1024 for image in images]
    while True:
        output = untouched_bytes(sum(rooms))
        start = address = output.ctypes.data
        rows = []
        for image, room in zip(images, rooms, strict=True):
            colour, budget = COLOUR * (image.ndim == 3), int(allowed * image.size)
            rows.append((flags | colour, *image.shape[:2], image.ctypes.data, address, room, budget))
            address += room
        jobs = np.array(rows, JOB)
        encode_jobs(this_thread.address, model.ctypes.data, jobs.ctypes.data, len(jobs))
        if (jobs["size"] <= rooms).all():
            break
        rooms = jobs["size"].tolist()
    coded = []
    for image, (used, height, width, _, address, size, error) in zip(images, jobs.tolist(), strict=True):
        reached = 10 * math.log10(255**2 * image.size / error) if error else math.inf
        if reached < psnr:
            raise BadInput(f"Cores reach only {reached:.1f} dB on this image, not {psnr:g}. Store it exact.")
        body = output.data[address - start : address - start + size]
        coded.append(Coded(write_header(used, height, width) + body, reached))
    return coded


def decode_batch(datas: Sequence[bytes]) -> list[Pixels]:
    headers = [read_header(data) for data in datas]
    images = [np.empty(header.shape, np.uint8) for header in headers]
    _decode(datas, headers, [image.ctypes.data for image in images], ALL_TILES)
    return images


def decode_tile(data: bytes, tile: int) -> Array:
    """This thread's workspace, with one tile's integer core and the image's rotations until its next use."""
    _decode([data], [read_header(data)], [0], tile)
    return this_thread.workspace


def _decode(datas: Sequence[bytes], headers: list[Header], targets: list[int], only: int) -> None:
    source = np.frombuffer(b"".join(datas), np.uint8)
    address, rows = source.ctypes.data, []
    for data, (flags, height, width, skip), target in zip(datas, headers, targets, strict=True):
        rows.append((flags, height, width, target, address + skip, len(data) - skip, 0))
        address += len(data)
    jobs, model = np.array(rows, JOB), trained_model()  # these names keep the arrays alive during the call
    if decode_jobs(this_thread.address, model.ctypes.data, jobs.ctypes.data, len(jobs), only) < len(jobs):
        raise corrupt("they are damaged or cut short")
