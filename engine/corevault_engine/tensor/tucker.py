"""Tucker by the sequentially truncated higher-order SVD, the `mlsvd` that the paper times."""

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike
from tensorly.tucker_tensor import TuckerTensor

from corevault_engine.tensor.arrays import real_tensor, unfold
from corevault_engine.tensor.truncation import (
    Svd,
    Truncation,
    check_target,
    rank_list,
    ranks_within,
    singular_values,
)


def tucker_storage(shape: Sequence[int], ranks: Sequence[int]) -> int:
    ranks = rank_list(ranks, len(shape))
    return sum(length * rank for length, rank in zip(shape, ranks, strict=True)) + math.prod(ranks)


def tucker(
    tensor: ArrayLike,
    *,
    error: float | None = None,
    ranks: int | Sequence[int] | None = None,
    size: int | None = None,
    svd: Svd | None = None,
) -> TuckerTensor:
    """A core and a factor for each mode. The targets are those of `tt_svd`; `ranks` has one for each mode."""
    check_target(error, ranks, size)
    core = real_tensor(tensor)
    if size is not None:
        spectra = [singular_values(unfold(core, mode)) for mode in range(core.ndim)]
        leaves = [(length, [mode]) for mode, length in enumerate(core.shape)]
        ranks = ranks_within(size, spectra, [*leaves, (1, range(core.ndim))])
    truncation = Truncation(core.ndim, error, ranks, svd)
    factors = []
    for _ in range(core.ndim):
        factor, rest = truncation.split(unfold(core, 0))
        factors.append(factor)
        core = rest.T.reshape(*core.shape[1:], -1)  # the finished mode goes last
    return TuckerTensor((core, factors))
