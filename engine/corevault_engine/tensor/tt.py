"""Tensor trains: TT-SVD and TT-rounding (Oseledets, 2011). Core k has the shape (r[k], n[k], r[k + 1])."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from tensorly.tt_tensor import TTTensor

from corevault_engine.errors import BadInput
from corevault_engine.tensor.arrays import Array, real_array, real_tensor
from corevault_engine.tensor.truncation import (
    Core,
    Svd,
    Truncation,
    check_target,
    rank_list,
    ranks_within,
    singular_values,
)


def tt_storage(shape: Sequence[int], ranks: Sequence[int]) -> int:
    """The numbers in a train with these inner ranks, given with or without the two outer 1s."""
    bonds = pairwise([1, *_inner_ranks(len(shape), ranks), 1])
    return sum(left * length * right for length, (left, right) in zip(shape, bonds, strict=True))


def tt_svd(
    tensor: ArrayLike,
    *,
    error: float | None = None,
    ranks: int | Sequence[int] | None = None,
    size: int | None = None,
    svd: Svd | None = None,
) -> TTTensor:
    """The train within a relative Frobenius `error`, or at most these `ranks`, or at most `size` numbers.

    With no target nothing is cut. `ranks` lists the inner ranks, with or without the two outer 1s.
    `svd` replaces the SVD of each unfolding: `matrix -> (u, s, vt)`, with `s` descending.
    """
    check_target(error, ranks, size)
    rest = real_tensor(tensor)
    shape = rest.shape
    if size is not None:
        unfoldings = (rest.reshape(math.prod(shape[:bond]), -1) for bond in range(1, len(shape)))
        ranks = ranks_within(size, [*map(singular_values, unfoldings)], _layout(shape))
    truncation = _truncation(len(shape), error, ranks, svd)
    cores = []
    rest = rest.reshape(1, -1)
    for length in shape[:-1]:
        basis, rest = truncation.split(rest.reshape(len(rest) * length, -1))
        cores.append(basis.reshape(-1, length, len(rest)))
    return TTTensor([*cores, rest[:, :, None]])


def tt_round(
    train: TTTensor | Iterable[ArrayLike],
    *,
    error: float | None = None,
    ranks: int | Sequence[int] | None = None,
    size: int | None = None,
    svd: Svd | None = None,
) -> TTTensor:
    """Lower a train's ranks without forming the full tensor. The targets are those of `tt_svd`."""
    check_target(error, ranks, size)
    cores = _checked_cores(train)
    for k in range(len(cores) - 1, 0, -1):
        q, r = np.linalg.qr(cores[k].reshape(len(cores[k]), -1).T)
        cores[k] = q.T.reshape(-1, *cores[k].shape[1:])
        cores[k - 1] = cores[k - 1] @ r.T
    if size is not None:
        shape = [core.shape[1] for core in cores]
        ranks = ranks_within(size, _bond_spectra(cores), _layout(shape))
    truncation = _truncation(len(cores), error, ranks, svd)
    for k in range(len(cores) - 1):
        basis, rest = truncation.split(cores[k].reshape(-1, cores[k].shape[2]))
        cores[k] = basis.reshape(*cores[k].shape[:2], -1)
        cores[k + 1] = np.tensordot(rest, cores[k + 1], 1)
    return TTTensor(cores)


def _layout(shape: Sequence[int]) -> list[Core]:
    return [(length, range(max(k - 1, 0), min(k + 1, len(shape) - 1))) for k, length in enumerate(shape)]


def _truncation(
    order: int, error: float | None, ranks: int | Sequence[int] | None, svd: Svd | None
) -> Truncation:
    return Truncation(order - 1, error, None if ranks is None else _inner_ranks(order, ranks), svd)


def _inner_ranks(order: int, ranks: int | Sequence[int]) -> list[int]:
    if isinstance(ranks, Sequence | np.ndarray) and len(ranks) == order + 1 and ranks[0] == ranks[-1] == 1:
        ranks = ranks[1:-1]
    return rank_list(ranks, order - 1)


def _checked_cores(train: Iterable[ArrayLike]) -> list[Array]:
    if not isinstance(train, Iterable):
        raise BadInput(f"A train is a TTTensor or a list of cores, not {type(train).__name__}.")
    cores = [real_array(core, f"Core {k}", order=3) for k, core in enumerate(train)]
    if len(cores) < 2 or [*(len(core) for core in cores), 1] != [1, *(core.shape[2] for core in cores)]:
        raise BadInput(
            f"Cores of the shapes {[core.shape for core in cores]} are no train. It takes two or more, "
            "each starting with the rank that the last one ends with, and rank 1 at both ends."
        )
    return cores


def _bond_spectra(right_orthogonal: list[Array]) -> list[Array]:
    spectra = []
    carried: Array = np.ones((1, 1))
    for core in right_orthogonal[:-1]:
        carried = np.linalg.qr(np.tensordot(carried, core, 1).reshape(-1, core.shape[2])).R
        spectra.append(singular_values(carried))
    return spectra
