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
Trial = tuple[int, ...]  # for each core of a network, the image that it is taken from

# A letter for each axis of each core: p (patch), c, h and w are the image's, and the others are bonds.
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
    """The image as (channel, row, column), or a stack of such patches."""
    axes = "".join(axis for axis in "pchw" if axis in formula)
    image: Core = np.einsum(f"{formula}->{axes}", *cores, optimize=_left_to_right(len(cores)))
    return image


@lru_cache
def _left_to_right(count: int) -> list[Any]:
    return ["einsum_path", (0, 1), *((0, last) for last in range(count - 2, 0, -1))]


def roughness(image: Core) -> float:
    """Total variation over the gradient's norm. A true image has few edges; a false one ripples all over."""
    slopes = np.concatenate([np.diff(image, axis=-2).ravel(), np.diff(image, axis=-1).ravel()])
    return float(np.abs(slopes).sum() / max(np.linalg.norm(slopes), 1e-12))


def reassemble(heap: Heap, random: Generator) -> tuple[Reassembly, list[list[Core]]]:
    """The figures, and the cores that were chosen for each hub."""
    count = len(heap.images)
    fitting = _fitting(heap)
    chosen = _smoothest(heap, fitting, random)
    fits, choices = np.zeros((count, count)), np.zeros((count, count))
    for hub, trials in enumerate(fitting):
        fits[hub, [trial[1] for trial in trials]] = 1
        choices[hub, chosen[hub][1]] = 1
    by_shape = sum(1 / len(trials) for trials in fitting) / count
    by_contraction = sum(len(set(trial)) == 1 for trial in chosen) / count
    found = Reassembly(count, by_shape, by_contraction, linkage(fits, random), linkage(choices, random))
    return found, [_cores(heap, trial) for trial in chosen]


def _smoothest(heap: Heap, fitting: Sequence[Sequence[Trial]], random: Generator) -> list[Trial]:
    """A trial for each hub. The smoothest of all is taken first, and its cores leave the heap."""
    # Shuffled, so that neither the cut nor a tie favours the truth.
    tried = [trials[at] for trials in fitting for at in random.permutation(len(trials))[:MAX_TRIALS]]
    tried.sort(key=lambda trial: roughness(contract(heap.formula, _cores(heap, trial))))
    chosen = {trial[0]: trial for trial in reversed(tried)}  # stays where others take all of a hub's fits
    taken: set[tuple[int, int]] = set()
    for trial in tried:
        if taken.isdisjoint(enumerate(trial)):
            taken.update(enumerate(trial))
            chosen[trial[0]] = trial
    return [chosen[hub] for hub in range(len(fitting))]


def _cores(heap: Heap, trial: Trial) -> list[Core]:
    return [heap.images[image][role] for role, image in enumerate(trial)]


def _fitting(heap: Heap) -> list[list[Trial]]:
    """For each hub, every way to complete it with cores whose ranks match."""
    hubs, *others = (
        [dict(zip(axes, cores[role].shape, strict=True)) for cores in heap.images]
        for role, axes in enumerate(heap.formula.split(","))
    )
    fitting = []
    for hub, hub_sizes in enumerate(hubs):
        grown: list[tuple[Trial, dict[str, int]]] = [((hub,), hub_sizes)]
        for offers in others:
            grown = [
                ((*trial, image), sizes | offer)
                for trial, sizes in grown
                for image, offer in enumerate(offers)
                if sizes | offer == offer | sizes  # they agree on every axis that they share
            ]
        fitting.append([trial for trial, _ in grown])
    return fitting
