"""Tests that sealed bytes look random. Each p-value is an upper bound that holds at any sample size."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, logsumexp

from corevault_engine.audit.pieces import Piece
from corevault_engine.audit.report import Finding
from corevault_engine.dispersal.layout import NONCE_BYTES
from corevault_engine.tensor.arrays import Array

UNIFORMITY = "byte uniformity"
REPEATED_BLOCKS = "repeated blocks"
REPEATED_NONCES = "repeated nonces"
PARITY = "parity linkage"

CIPHER_BLOCK_BYTES = 16
_CONCENTRATIONS = (0.1, 2.0, 40.0, 800.0, 16_000.0)  # from text, to a bias of under 1%
_SPARE_BYTES = 64  # each one halves the chance of a linear relation among random pieces


def byte_counts(pieces: Sequence[Piece]) -> NDArray[np.intp]:
    counts = [np.bincount(np.frombuffer(piece.data, np.uint8), minlength=256) for piece in pieces]
    return np.array(counts, np.intp).reshape(-1, 256)


def uniformity(pieces: Sequence[Piece], counts: NDArray[np.intp]) -> Finding:
    """Each piece alone, to catch one bad object; and each store's together, to catch a faint bias."""
    if not pieces:
        return Finding(UNIFORMITY, "nothing is stored")
    positions = np.array([piece.position for piece in pieces])
    stores = np.unique(positions)
    odds = _log_odds_of_bias(np.vstack([counts, *(counts[positions == at].sum(axis=0) for at in stores)]))
    # Random bytes give odds of 1 on average, so by Markov's inequality they reach x once in x at most.
    p = math.exp(-max(logsumexp(odds) - math.log(len(odds)), 0))
    alone = odds[: len(pieces)] - math.log(len(odds) * 1e4)
    if biased := int((alone > 0).sum()):
        worst = pieces[int(alone.argmax())].origin
        return Finding(UNIFORMITY, f"{biased} of {len(pieces)} pieces are biased, most of all {worst}", p)
    if p < 0.01:
        return Finding(UNIFORMITY, f"store {stores[odds[len(pieces) :].argmax()] + 1} is faintly biased", p)
    return Finding(UNIFORMITY, f"no bias in {counts.sum():,} bytes", p)


def _log_odds_of_bias(counts: NDArray[np.intp]) -> Array:
    """Each row's Bayes factor: a mixture of Dirichlet-multinomials against even bytes.

    Unlike a chi-squared test, this needs no least count, and a stray object may be a few bytes long.
    """
    totals = counts.sum(axis=1)
    values, where = np.unique(counts, return_inverse=True)
    factors = [
        (gammaln(values + prior) - gammaln(prior))[where].reshape(counts.shape).sum(axis=1)
        - (gammaln(totals + 256 * prior) - gammaln(256 * prior))
        for prior in _CONCENTRATIONS
    ]
    odds: Array = logsumexp(factors, axis=0) - math.log(len(factors)) + totals * math.log(256)
    return odds


def without_copies(pieces: Sequence[Piece]) -> list[Piece]:
    """Leaves out strays that only repeat another piece, or its start, as a cut-off write does."""
    kept: defaultdict[bytes, list[Piece]] = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: (piece.block is None, -len(piece.data))):
        alike = kept[piece.data[:NONCE_BYTES]]
        copied = (other.data.startswith(piece.data[: len(other.data)]) for other in alike)
        if piece.block is not None or not any(copied):
            alike.append(piece)
    return [piece for alike in kept.values() for piece in alike]


def repeated_blocks(pieces: Sequence[Piece]) -> Finding:
    bodies = (memoryview(piece.data)[NONCE_BYTES:] for piece in pieces)
    whole = b"".join(body[: len(body) - len(body) % CIPHER_BLOCK_BYTES] for body in bodies)
    halves = np.frombuffer(whole, np.uint64).reshape(-1, 2)
    folded = halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]  # words sort far faster than strings
    folded.sort()
    repeats = int(np.count_nonzero(folded[1:] == folded[:-1]))
    return _birthday(REPEATED_BLOCKS, repeats, len(folded), 64, f"blocks of {CIPHER_BLOCK_BYTES} bytes")


def repeated_nonces(pieces: Sequence[Piece]) -> Finding:
    nonces = [piece.data[:NONCE_BYTES] for piece in pieces if len(piece.data) >= NONCE_BYTES]
    return _birthday(REPEATED_NONCES, len(nonces) - len(set(nonces)), len(nonces), 8 * NONCE_BYTES, "nonces")


def _birthday(test: str, repeats: int, count: int, bits: int, what: str) -> Finding:
    if count < 2:
        return Finding(test, "too little is stored")
    p = math.comb(count, 2) / 2**bits / repeats if repeats else 1.0
    return Finding(test, f"{repeats:,} repeated among {count:,} {what}", p)


def parity(neighbourhoods: Sequence[Sequence[bytes]]) -> Finding:
    """Whether neighbours obey a linear relation, as the pieces of any Reed-Solomon code over bytes do."""
    related = [_linearly_related(stretch) for stretch in _aligned_stretches(neighbourhoods)]
    if not related:
        return Finding(PARITY, "too few neighbours")
    p = len(related) / 2 ** (_SPARE_BYTES - 1) / sum(related) if any(related) else 1.0
    return Finding(PARITY, f"{sum(related)} of {len(related)} sets of neighbours obey a linear relation", p)


def _aligned_stretches(neighbourhoods: Sequence[Sequence[bytes]]) -> Iterator[NDArray[np.uint8]]:
    """A row for each store, from the middle of its piece. Short pieces are joined end to end."""
    waiting: dict[int, NDArray[np.uint8]] = {}
    for held in neighbourhoods:
        length = Counter(map(len, held)).most_common(1)[0][0]
        whole = [data for data in held if len(data) >= length]  # a truncated shard must not hide the rest
        wanted = 8 * len(whole) + _SPARE_BYTES
        count = min(wanted, length // 2)
        stretch = np.array([np.frombuffer(data, np.uint8, count, length // 4) for data in whole])
        if count < wanted:
            stretch = np.hstack([waiting.pop(len(whole), stretch[:, :0]), stretch])
        if stretch.shape[1] >= wanted:
            yield stretch
        else:
            waiting[len(whole)] = stretch


def _linearly_related(stretch: NDArray[np.uint8]) -> bool:
    """Gaussian elimination on the bit planes, over GF(2), so the code's field need not be known."""
    planes = np.packbits(np.unpackbits(stretch[:, None], axis=1), axis=2).reshape(8 * len(stretch), -1)
    basis: dict[int, int] = {}
    for plane in planes:
        vector = int.from_bytes(plane.tobytes())
        while pivot := basis.get(vector.bit_length()):
            vector ^= pivot
        if not vector:
            return True
        basis[vector.bit_length()] = vector
    return False
