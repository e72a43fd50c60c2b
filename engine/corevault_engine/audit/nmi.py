"""The paper's test: normalized mutual information between neighbours."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from corevault_engine.audit.report import Nmi
from corevault_engine.audit.significance import linkage, rounded
from corevault_engine.tensor.arrays import Array

Bytes = NDArray[np.uint8]

BINS = 16  # with 256, the estimate is mostly its own bias
MIN_PAIRS, MAX_PAIRS = 30, 48
WINDOW_BYTES = (4096, 2048, 1024, 512, 256, 128, 64)


def nmi_matrix(rows: Bytes, columns: Bytes) -> Array:
    """2·I(a; b) / (H(a) + H(b)) for each a in `rows` and b in `columns`, by the bytes' top four bits."""
    length = rows.shape[1]
    cells = (columns >> 4) + BINS**2 * np.arange(len(columns), dtype=np.intp)[:, None]
    joint = np.stack(
        [np.bincount((cells + (row & 0xF0)).ravel(), minlength=len(columns) * BINS**2) for row in rows]
    ).reshape(len(rows), len(columns), BINS, BINS)
    shares = np.arange(length + 1) / length
    terms = -shares * np.log(shares.clip(1 / length))  # what a cell adds to an entropy, by its count
    apart = terms[joint[:, :1].sum(axis=3)].sum(axis=2) + terms[joint[:1].sum(axis=2)].sum(axis=2)
    matrix: Array = 2 * (apart - terms[joint].sum(axis=(2, 3))).clip(0) / apart.clip(1e-12)
    return matrix


def compare(rows: Bytes, columns: Bytes, random: Generator) -> Nmi:
    """Row i and column i are neighbours."""
    matrix = nmi_matrix(rows, columns)
    noise = random.integers(0, 256, (4, rows.shape[1]), np.uint8)
    return Nmi(
        rows.shape[1],
        [rounded(row) for row in matrix],
        rounded(nmi_matrix(noise, rows).ravel()),
        linkage(matrix, random),
    )


def between_neighbours(neighbourhoods: Sequence[Sequence[bytes]], random: Generator) -> Nmi | None:
    """On the longest windows that give enough pairs, or None if none do. No byte is used twice."""
    pairs = []
    for held in neighbourhoods:
        order = random.permutation(len(held))
        pairs += [(held[a], held[b]) for a, b in zip(order[::2], order[1::2], strict=False)]
    for width in WINDOW_BYTES:
        windows = [(pair, at) for pair in pairs for at in range(0, min(map(len, pair)) - width + 1, width)]
        if len(windows) >= MIN_PAIRS:
            chosen = [windows[index] for index in random.permutation(len(windows))[:MAX_PAIRS]]
            cut = np.array(
                [[np.frombuffer(data, np.uint8, width, at) for data in pair] for pair, at in chosen]
            )
            return compare(cut[:, 0], cut[:, 1], random)
    return None
