"""The step that TT, HT and Tucker repeat: cut a matrix to the rank that the target allows."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real

import numpy as np

from corevault_engine.errors import InvalidArgument
from corevault_engine.tensor.arrays import Array, norm

Svd = Callable[[Array], tuple[Array, Array, Array]]
Core = tuple[int, Sequence[int]]  # the length of its mode (1 if it has none), and the bonds that it joins

# A Gram matrix squares the condition number. Above this share of the largest singular value
# its results keep 6 digits; a cut below it is left to LAPACK's SVD.
GRAM_TRUSTED = 1e-5
MARGIN = 1 - 1e-4  # of the error allowed, for the digits lost


def check_target(error: float | None, ranks: object, size: int | None) -> None:
    if sum(target is not None for target in (error, ranks, size)) > 1:
        raise InvalidArgument("Give only one of error, ranks and size.")
    if error is not None and not (isinstance(error, Real) and 0 <= error < 1):
        raise InvalidArgument(f"error is relative to the tensor's norm, from 0 to below 1, not {error!r}.")
    if size is not None and not (isinstance(size, Integral) and size > 0):
        raise InvalidArgument(
            f"size counts the numbers to store, as in tensor.size // 4. It cannot be {size!r}."
        )


def rank_list(ranks: int | Iterable[int], count: int) -> list[int]:
    listed = list(ranks) if isinstance(ranks, Iterable) else [ranks] * count
    if len(listed) != count or not all(isinstance(rank, Integral) and rank > 0 for rank in listed):
        raise InvalidArgument(f"ranks must be a positive whole number, or {count} of them, not {ranks!r}.")
    return [int(rank) for rank in listed]


def check_fits(smallest: int, size: int) -> None:
    if size < smallest:
        raise InvalidArgument(
            f"Even at rank 1 this network stores {smallest} numbers. Raise size from {size}."
        )


def truncation_rank(singular_values: Array, max_error: float) -> int:
    """The smallest rank whose discarded tail has a norm of at most `max_error`."""
    tail_norms = np.hypot.accumulate(singular_values[::-1])
    return max(1, int(np.count_nonzero(tail_norms > max_error)))


def lapack_svd(matrix: Array) -> tuple[Array, Array, Array]:
    return np.linalg.svd(matrix, full_matrices=False)


class Truncation:
    """A run of `steps` cuts that share one relative `error`, or keep to `ranks`, or else keep everything."""

    def __init__(
        self, steps: int, error: float | None, ranks: int | Iterable[int] | None, svd: Svd | None = None
    ) -> None:
        self._steps_left = steps
        self._error = error
        self._allowance: float | None = None
        self._ranks = None if ranks is None else rank_list(ranks, steps)
        self._svd = svd

    def split(self, matrix: Array) -> tuple[Array, Array]:
        """`matrix ≈ basis @ rest`, where `basis` holds the leading left singular vectors."""
        cut = None if self._svd else self._split_by_gram(matrix)
        basis, rest, values = cut or self._split_by_svd(matrix)
        if self._allowance:
            # The cuts are orthogonal, so their errors add in squares; what one leaves, the next may use.
            self._allowance *= math.sqrt(max(0, 1 - (norm(values[len(rest) :]) / self._allowance) ** 2))
        self._steps_left -= 1
        return np.ascontiguousarray(basis), rest

    def _rank(self, values: Array) -> int:
        if self._ranks:
            return min(self._ranks[-self._steps_left], len(values))
        if self._error is None:
            return len(values)
        if self._allowance is None:
            self._allowance = MARGIN * self._error * norm(values)  # the first matrix is the whole tensor
        return truncation_rank(values, self._allowance / math.sqrt(self._steps_left))

    def _split_by_svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        u, values, vt = (self._svd or lapack_svd)(matrix)
        rank = self._rank(values)
        return u[:, :rank], values[:rank, None] * vt[:rank], values

    def _split_by_gram(self, matrix: Array) -> tuple[Array, Array, Array] | None:
        gram = _gram(matrix)
        if gram is None:
            return None
        squares, vectors = np.linalg.eigh(gram)
        values = np.sqrt(squares[::-1].clip(0))
        rank = self._rank(values)
        # The first value dropped must be sound too: below the noise it could hide a direction that matters.
        if values[min(rank, len(values) - 1)] < GRAM_TRUSTED * values[0]:
            return None
        leading = np.ascontiguousarray(vectors[:, ::-1][:, :rank])
        if len(gram) == len(matrix):
            return leading, leading.T @ matrix, values
        return matrix @ (leading / values[:rank]), values[:rank, None] * leading.T, values


def _gram(matrix: Array) -> Array | None:
    """The smaller of the two Gram matrices, unless squaring leaves the range of a float."""
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    with np.errstate(all="ignore"):
        gram: Array = wide @ wide.T
        return gram if 1e-200 < np.trace(gram) < 1e200 else None


def singular_values(matrix: Array) -> Array:
    if (gram := _gram(matrix)) is not None:
        values: Array = np.sqrt(np.linalg.eigvalsh(gram)[::-1].clip(0))
        # Noise in the tail is harmless while a good part of the spectrum stands clear of it.
        if values[len(values) // 2] > GRAM_TRUSTED * values[0]:
            return values
    return np.linalg.svdvals(matrix).astype(np.float64, copy=False)


def ranks_within(size: int, spectra: Sequence[Array], cores: Sequence[Core]) -> list[int]:
    """Ranks that store at most `size` numbers: raise whichever one gains most energy per number added."""
    ranks = [1] * len(spectra)
    energies = [(values / (norm(values) or 1)) ** 2 for values in spectra]
    ends = [[core for core in cores if bond in core[1]] for bond in range(len(spectra))]

    def sizes(some: Sequence[Core]) -> list[int]:
        return [length * math.prod(ranks[bond] for bond in bonds) for length, bonds in some]

    check_fits(sum(sizes(cores)), size)
    while True:
        spare = size - sum(sizes(cores))
        offers = []
        for bond, energy in enumerate(energies):
            rank, before = ranks[bond], sizes(ends[bond])
            # A rank is of no use beyond the product of a core's other sides. It may lead by one,
            # or two ranks that bound each other would never grow.
            if rank == len(energy) or not energy[rank] or rank > min(before) // rank:
                continue
            ranks[bond] += 1
            cost = sum(sizes(ends[bond])) - sum(before)
            ranks[bond] -= 1
            if cost <= spare:
                offers.append((energy[rank] / cost, bond))
        if not offers:
            return ranks
        ranks[max(offers)[1]] += 1
