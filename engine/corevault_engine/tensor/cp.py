"""CP by alternating least squares, started from an exact sum of orthogonal rank-one terms.

TensorLy's `parafac` forms each Khatri-Rao product, which for an image holds pixels × rank numbers.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from tensorly.cp_tensor import CPTensor

from corevault_engine.errors import InvalidArgument
from corevault_engine.tensor.arrays import Array, norm, real_tensor, unfold
from corevault_engine.tensor.truncation import (
    check_fits,
    check_target,
    rank_list,
    singular_values,
    truncation_rank,
)

ROUNDING = 1e-14  # relative to the tensor's norm


def cp_storage(shape: Sequence[int], rank: int) -> int:
    return sum(shape) * rank


def cp(
    tensor: ArrayLike,
    *,
    error: float | None = None,
    ranks: int | None = None,
    size: int | None = None,
    sweeps: int = 100,
) -> CPTensor:
    """A sum of rank-one terms, whose weights are all 1. The targets are those of `tt_svd`.

    Each fit takes at most `sweeps` rounds. With `error`, the rank is the lowest that a search finds.
    """
    check_target(error, ranks, size)
    if not isinstance(sweeps, int) or sweeps < 0:
        raise InvalidArgument(f"sweeps must be a whole number from 0, not {sweeps!r}.")
    array = real_tensor(tensor)
    if size is not None:
        check_fits(cp_storage(array.shape, 1), size)
        ranks = size // cp_storage(array.shape, 1)
    limit = None if ranks is None else rank_list(ranks, 1)[0]
    scale = norm(array)
    if scale == 0:
        return CPTensor((None, [np.zeros((length, 1)) for length in array.shape]))

    by_length = np.argsort(array.shape, kind="stable")
    unit = np.ascontiguousarray(array.transpose(by_length)) / scale
    terms = _OrthogonalTerms(unit)
    enough = truncation_rank(terms.weights, max(error or 0, ROUNDING))
    if limit is not None and limit < enough:
        factors = _fit(unit, terms.leading(limit), sweeps)
    else:
        factors = terms.leading(enough)
    if error:
        factors = _fewest_terms(unit, terms, error, sweeps) or factors

    # Spread each term's weight evenly, so that no factor needs a wider range than the others.
    lengths = [np.linalg.norm(factor, axis=0).clip(1e-300) for factor in factors]
    share = (scale * np.prod(lengths, axis=0)) ** (1 / array.ndim)
    return CPTensor((None, [factors[mode] / lengths[mode] * share for mode in np.argsort(by_length)]))


class _OrthogonalTerms:
    """Split off each mode by an SVD of every piece so far. The terms' errors add in squares."""

    def __init__(self, tensor: Array) -> None:
        self._bases = []
        pieces = tensor.reshape(1, -1)
        for length in tensor.shape[:-1]:
            u, values, vt = np.linalg.svd(pieces.reshape(len(pieces), length, -1), full_matrices=False)
            self._bases.append(u)
            pieces = (values[:, :, None] * vt).reshape(values.size, -1)
        self._last = pieces
        self._order = np.argsort(-values.ravel(), kind="stable")
        self.weights: Array = values.ravel()[self._order]

    def leading(self, rank: int) -> list[Array]:
        pieces = self._order[:rank]
        factors = [self._last[pieces].T]
        for basis in reversed(self._bases):
            pieces, columns = np.divmod(pieces, basis.shape[2])
            factors.insert(0, basis[pieces, :, columns].T)
        return factors


def _fewest_terms(unit: Array, terms: _OrthogonalTerms, error: float, sweeps: int) -> list[Array] | None:
    """A fit within `error` that has fewer terms than the orthogonal sum needs, if the search finds one."""
    found = None
    enough = truncation_rank(terms.weights, max(error, ROUNDING))
    # No sum of fewer terms than an unfolding's rank can do. Climb from there, since spare terms slow a fit.
    rank = max(truncation_rank(singular_values(unfold(unit, mode)), error) for mode in range(unit.ndim))
    too_few, stride = rank - 1, 1
    while too_few < rank < enough:
        trial = _fit(unit, terms.leading(rank), sweeps)
        if norm(unit - CPTensor((None, trial)).to_tensor()) <= error:
            found, enough = trial, rank
        else:
            too_few = rank
        rank, stride = min(too_few + stride, (too_few + enough) // 2), stride * 2
    return found


def _fit(unit: Array, factors: list[Array], sweeps: int) -> list[Array]:
    """`unit` has norm 1 and its longest mode last."""
    rank = factors[0].shape[1]
    matrix = unit.reshape(-1, unit.shape[-1])
    modes = range(unit.ndim)
    grams = [factor.T @ factor for factor in factors]
    previous = math.inf
    for _ in range(sweeps):
        # Contracting the longest mode once serves the updates of all the others.
        reduced = (matrix @ factors[-1]).reshape(*unit.shape[:-1], rank)
        for mode in modes:
            if mode < modes[-1]:
                others = _khatri_rao([factors[k] for k in modes[:-1] if k != mode], rank)
                slices = np.moveaxis(reduced, mode, 0).reshape(unit.shape[mode], -1, rank)
                projected = np.einsum("ijr,jr->ir", slices, others)
            else:
                projected = matrix.T @ _khatri_rao(factors[:-1], rank)
            normal = np.prod([grams[k] for k in modes if k != mode], axis=0)
            normal[np.diag_indices(rank)] *= 1 + ROUNDING * rank  # terms that merge make it singular
            factors[mode] = np.linalg.solve(normal, projected.T).T
            grams[mode] = factors[mode].T @ factors[mode]
        squared_error = 1 - float(np.vdot(projected, factors[-1]))
        if squared_error > previous * (1 - 1e-5):
            break
        previous = squared_error
    return factors


def _khatri_rao(factors: list[Array], rank: int) -> Array:
    product: Array = np.ones((1, rank))
    for factor in factors:
        product = (product[:, None] * factor).reshape(-1, rank)
    return product
