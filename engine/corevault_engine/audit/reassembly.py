"""Putting images back together from a shuffled heap of bare cores."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from corevault_engine.audit.report import Reassembly
from corevault_engine.audit.significance import linkage
from corevault_engine.tensor.quantizers import Quantized, quantize_uniform
from corevault_engine.tensor.tt import tt_svd

Core = NDArray[np.float32]

# A letter for each axis of each core: h, w and c are the image's, and the others are bonds.
# The first core is the hub, from which the search starts.
PAPER_TRAIN = "acb,ha,bw"
MAX_TRIALS = 256  # for each hub


class Heap(NamedTuple):
    formula: str
    images: Sequence[Sequence[Core]]  # each one's cores. The search is scored against this order


def paper_cores(pixels: NDArray[Any], error: float) -> list[Quantized]:
    """An HWC image as the paper stores it: an 8-bit train over rows, channels and columns."""
    rows, hub, columns = tt_svd(pixels.transpose(0, 2, 1), error=error).factors
    return [quantize_uniform(core) for core in (hub, rows[0], columns[..., 0])]


def paper_heap(trains: Sequence[Sequence[Quantized]]) -> Heap:
    return Heap(PAPER_TRAIN, [[core.to_array().astype(np.float32) for core in train] for train in trains])


def contract(formula: str, cores: Sequence[Core]) -> Core:
    """The image, as (channel, row, column)."""
    image: Core = np.einsum(f"{formula}->chw", *cores, optimize=_left_to_right(len(cores)))
    return image


@lru_cache
def _left_to_right(count: int) -> list[Any]:
    return ["einsum_path", (0, 1), *((0, last) for last in range(count - 2, 0, -1))]


def roughness(image: Core) -> float:
    """Total variation over the gradient's norm. A true image has few edges; a false one ripples all over."""
    slopes = np.concatenate([np.diff(image, axis=1).ravel(), np.diff(image, axis=2).ravel()])
    return float(np.abs(slopes).sum() / max(np.linalg.norm(slopes), 1e-12))


def reassemble(heap: Heap, random: Generator) -> tuple[Reassembly, list[list[Core]]]:
    """The figures, and the cores that were chosen for each hub."""
    count = len(heap.images)
    fits, choices = np.zeros((count, count)), np.zeros((count, count))
    by_shape = by_contraction = 0.0
    chosen = []
    for hub in range(count):
        trials = _fitting(heap, hub)
        by_shape += 1 / len(trials)
        fits[hub, [trial[1] for trial in trials]] = 1
        # Shuffled, so that neither the cut nor a tie favours the truth.
        trials = [trials[index] for index in random.permutation(len(trials))[:MAX_TRIALS]]
        best = trials[0]
        if len(trials) > 1:
            best = min(trials, key=lambda trial: roughness(contract(heap.formula, _cores(heap, trial))))
        by_contraction += set(best) == {hub}
        choices[hub, best[1]] = 1
        chosen.append(_cores(heap, best))
    shares = by_shape / count, by_contraction / count
    return Reassembly(count, *shares, linkage(fits, random), linkage(choices, random)), chosen


def _cores(heap: Heap, trial: Sequence[int]) -> list[Core]:
    return [heap.images[image][role] for role, image in enumerate(trial)]


def _fitting(heap: Heap, hub: int) -> list[tuple[int, ...]]:
    """Every way to complete this hub with cores whose ranks match."""
    roles = heap.formula.split(",")
    hub_sizes = dict(zip(roles[0], heap.images[hub][0].shape, strict=True))
    grown: list[tuple[tuple[int, ...], dict[str, int]]] = [((hub,), hub_sizes)]
    for role, axes in enumerate(roles[1:], 1):
        offers = [dict(zip(axes, cores[role].shape, strict=True)) for cores in heap.images]
        grown = [
            ((*trial, image), sizes | offer)
            for trial, sizes in grown
            for image, offer in enumerate(offers)
            if all(sizes.get(axis, size) == size for axis, size in offer.items())
        ]
    return [trial for trial, _ in grown]
