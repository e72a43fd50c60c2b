"""Algorithm 1 of the paper, the robust SVD, and the residual detector of its section 4.4."""

import math

import numpy as np
from numpy.typing import ArrayLike

from corevault_engine.errors import InvalidArgument
from corevault_engine.robustness.arrays import Pixels, checked_pixels, rounded_pixels
from corevault_engine.tensor.arrays import Array, real_array

ALPHA = 0.03
BETA = 0.0145  # passes as many clean images as the paper reports; its stated 0.03 passes almost none
RESIDUAL_THRESHOLD = 1000.0
PAPER_SIZE = 299 * 299 * 3


def robust_svd(
    matrix: ArrayLike, *, alpha: float = ALPHA, beta: float = BETA, truncate: bool = True
) -> tuple[Array, Array, Array]:
    """`(u, s, vt)` with close singular values merged, for the `svd=` of `tt_svd` and `tt_round`.

    A value's tail is its sum with all smaller ones, as a share of the total. Tails are binned at
    0 and alpha·exp(beta·z), z = 0, 1, ... A bin's values are summed and its vectors averaged and
    normalized. `truncate` drops the first bin, the tails under `alpha`.
    """
    if not (0 < alpha < 1 and 0 < beta < math.inf):
        raise InvalidArgument(f"alpha must lie between 0 and 1 and beta above 0, not {alpha} and {beta}.")
    u, values, vt = np.linalg.svd(real_array(matrix, "The matrix", order=2), full_matrices=False)
    if not values[0]:
        return u[:, :1], values[:1], vt[:1]
    # An average depends on the vectors' signs, which LAPACK leaves open.
    signs = np.sign(u[np.abs(u).argmax(axis=0), np.arange(len(values))])
    tails = np.cumsum(values[::-1])[::-1]
    tails = tails / tails[0]
    bins = np.where(tails < alpha, -1, np.floor(np.log(np.maximum(tails / alpha, 1)) / beta))
    starts = np.flatnonzero(np.diff(bins, prepend=np.inf))
    sums = np.add.reduceat(values, starts)
    kept = np.flatnonzero((bins[starts] >= 0) | (not truncate))
    order = kept[np.argsort(-sums[kept], kind="stable")]
    norms = np.sqrt(np.diff(starts, append=len(values)))  # of a sum of orthonormal vectors
    left, right = ((np.add.reduceat(side * signs, starts, axis=1) / norms)[:, order] for side in (u, vt.T))
    return left, sums[order], right.T


def robust_tt(pixels: Pixels, *, alpha: float = ALPHA, beta: float = BETA) -> Pixels:
    """The image rebuilt from its robust TT-SVD."""
    return rounded_pixels(_rebuilt(checked_pixels(pixels), alpha, beta))


def residual(pixels: Pixels, *, alpha: float = ALPHA, beta: float = BETA) -> float:
    """The ℓ2 norm of what the robust TT-SVD changes, scaled to an image of 299×299×3.

    The paper flags an image whose residual is above `RESIDUAL_THRESHOLD`.
    """
    pixels = checked_pixels(pixels)
    return float(np.linalg.norm(_rebuilt(pixels, alpha, beta) - pixels)) * math.sqrt(PAPER_SIZE / pixels.size)


def _rebuilt(pixels: Pixels, alpha: float, beta: float) -> Array:
    from corevault_engine.tensor.tt import tt_svd  # loads TensorLy

    # The paper's order of modes is rows, channels, columns. Swapping mode 1 with the last is its own inverse.
    train = tt_svd(pixels.swapaxes(1, -1), svd=lambda matrix: robust_svd(matrix, alpha=alpha, beta=beta))
    tensor: Array = train.to_tensor()
    return tensor.swapaxes(1, -1)
