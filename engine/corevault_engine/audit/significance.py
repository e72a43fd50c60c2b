"""Permutation tests, and the correction for running several tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from corevault_engine.audit.report import Finding, Linkage
from corevault_engine.tensor.arrays import Array

FALSE_ALARM_RATE = 0.001
MAX_TESTS = 10
PERMUTATIONS = round(2 * MAX_TESTS / FALSE_ALARM_RATE)  # enough to get below the corrected threshold
SMALLEST_P = 1e-300

_BATCH = 1000
_ENOUGH_EXCEEDING = 20


def linkage(scores: Array, random: Generator) -> Linkage:
    """Whether true neighbours, on the diagonal, score higher than pairs made at random.

    Stops once it is plain that they do not, by the sequential rule of Besag and Clifford (1991).
    """
    rows = np.arange(len(scores))
    observed = scores[rows, rows].mean()
    null, exceeding = np.empty(0), np.empty(0, int)
    while len(null) < PERMUTATIONS and len(exceeding) < _ENOUGH_EXCEEDING:
        pairings = random.permuted(np.tile(rows, (_BATCH, 1)), axis=1)
        null = np.append(null, scores[rows, pairings].mean(axis=1))
        exceeding = np.flatnonzero(null >= observed - 1e-12)
    if len(exceeding) >= _ENOUGH_EXCEEDING:
        p = _ENOUGH_EXCEEDING / (exceeding[_ENOUGH_EXCEEDING - 1] + 1)
    else:
        p = (len(exceeding) + 1) / (len(null) + 1)
    best = scores == scores.max(axis=1, keepdims=True)
    picked = np.mean(best[rows, rows] / best.sum(axis=1))
    return Linkage(len(rows), float(picked), float(observed), rounded(null[:_BATCH]), len(null), float(p))


def corrected(findings: Sequence[Finding]) -> list[Finding]:
    """Holm's method: sound data raises any alarm at all with a chance of at most FALSE_ALARM_RATE."""
    results, floor = list(findings), SMALLEST_P
    ranked = sorted((finding.p, at) for at, finding in enumerate(findings) if finding.p is not None)
    for rank, (p, at) in enumerate(ranked):
        floor = min(max(floor, p * (len(ranked) - rank)), 1.0)
        p = min(max(p, SMALLEST_P), 1.0)
        results[at] = replace(results[at], p=p, corrected_p=floor, leak=floor <= FALSE_ALARM_RATE)
    return results


def rounded(values: Array) -> list[float]:
    """Keeps reports small."""
    return [float(value) for value in values.round(7).tolist()]
