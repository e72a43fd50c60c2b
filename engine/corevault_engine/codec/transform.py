"""The steps that analysis and synthesis share. Every vector holds one value of eight patches."""

import math

from corevault_engine.codec.vectors import Vector, load, store
from corevault_engine.kernels.compiling import inline
from corevault_engine.kernels.pointers import Pointer, f32

Rows = tuple[Vector, ...]

# The factorization of Arai, Agui and Nakajima. It leaves a gain on each frequency, which the model holds.
_ROOT = f32(math.sqrt(2))
_COS, _SUM, _DIFFERENCE = f32(1.847759065), f32(2.613125930), f32(1.082392200)


@inline
def to_samples(s: Rows) -> Rows:
    """The inverse DCT."""
    a, b, c = s[0] + s[4], s[0] - s[4], s[2] + s[6]
    d = (s[2] - s[6]) * _ROOT - c
    e0, e1, e2, e3 = a + c, b + d, b - d, a - c
    p, m, u, v = s[5] + s[3], s[5] - s[3], s[1] + s[7], s[1] - s[7]
    z = (m + v) * _COS
    o0 = u + p
    o1 = z - m * _SUM - o0
    o2 = (u - p) * _ROOT - o1
    o3 = z - v * _DIFFERENCE - o2
    return e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0


@inline
def to_spectrum(x: Rows) -> Rows:
    """The DCT: the transpose of `to_samples`."""
    e0, e1, e2, e3 = x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]
    a, b, d = e0 + e3, e1 + e2, e1 - e2
    c, r = e0 - e3 - d, d * _ROOT
    o3 = x[3] - x[4]
    o2 = x[2] - x[5] - o3
    o1 = x[1] - x[6] - o2
    o0 = x[0] - x[7] - o1
    z, t = (o1 + o3) * _COS, o2 * _ROOT
    p, m, u, v = o0 - t, z - o1 * _SUM, o0 + t, z - o3 * _DIFFERENCE
    return a + b, u + v, c + r, p - m, a - b, p + m, c - r, u - v


@inline
def lap(mix: Pointer, x: Rows, inside: Vector) -> Rows:
    """Filter across the border between samples 3 and 4, in the lanes where `inside` is 1 and not 0."""
    a, b = (x[3] - x[4]) * inside, (x[2] - x[5]) * inside
    c, d = (x[1] - x[6]) * inside, (x[0] - x[7]) * inside
    p = (a * mix[0] + b * mix[1]) + (c * mix[2] + d * mix[3])
    q = (a * mix[4] + b * mix[5]) + (c * mix[6] + d * mix[7])
    r = (a * mix[8] + b * mix[9]) + (c * mix[10] + d * mix[11])
    s = (a * mix[12] + b * mix[13]) + (c * mix[14] + d * mix[15])
    return x[0] + s, x[1] + r, x[2] + q, x[3] + p, x[4] - p, x[5] - q, x[6] - r, x[7] - s


@inline
def turn(first: Pointer, second: Pointer, cosine: float, sine: float) -> None:
    """A Givens rotation, in place."""
    a, b = load(first, 8), load(second, 8)
    store(first, a * cosine + b * sine)
    store(second, b * cosine - a * sine)


@inline
def scaled(x: Rows, by: Pointer) -> Rows:
    a, b, c, d, e, f, g, h = x
    return a * by[0], b * by[1], c * by[2], d * by[3], e * by[4], f * by[5], g * by[6], h * by[7]
