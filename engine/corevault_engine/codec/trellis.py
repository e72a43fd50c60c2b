"""Trellis-coded quantization of one slice, with eight states.

Even states may give the even multiples of the step, odd states the odd multiples and zero. The parity of
a value's index picks the next state. Each lane of a vector runs its own Viterbi search, over every
sixteenth patch, for the least error plus price of bits.

That sum comes from `coder.costs`, by level and by magnitude: a byte for each choice, in the order even
state with even index, with odd index, odd state with even index, with odd index. Bit 7 says that zero
is better than the nearest value.
"""

import numpy as np
from numpy import int16 as i16

from corevault_engine.codec.contexts import groups_of
from corevault_engine.codec.layout import CELLS
from corevault_engine.codec.vectors import (
    Vector,
    convert,
    gather,
    load,
    maximum,
    minimum,
    repeat,
    select,
    store,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Struct, clear


@inline
def _butterfly(low: Vector, high: Vector, even: Vector, odd: Vector) -> tuple[Vector, Vector, Vector]:
    """The best ways from two states to their two successors, and their parities in bits 0 and 2."""
    a, b, c, d = low + even, high + odd, high + even, low + odd
    return minimum(a, b), minimum(c, d), convert(b < a, i16) | convert(d < c, i16) << 2


@kernel
def search(work: Struct, coder: Struct, s: int) -> None:
    """From `work.wholes`, `cells` and `levels`, fill slice s of the core, its symbols and their tables."""
    levels, cells, choices, wholes, costs = work.levels, work.cells, work.choices, work.wholes, coder.costs
    m0 = repeat(i16(0), 16)
    m1 = m2 = m3 = m4 = m5 = m6 = m7 = m0 + 2000
    groups, count = groups_of(work, s), work.group_counts[s]
    for group in range(count):
        i = groups[group]
        cost = gather(costs, load(levels + i, 16) * CELLS + load(cells + i, 16))
        low, high = convert(cost, i16), convert(cost >> 16, i16)
        a, b, c, d = (low & 127) - m0, (low >> 8) - m0, (high & 127) - m0, (high >> 8) - m0
        n0, n2, p = _butterfly(m0, m4, a, b)
        n1, n3, q = _butterfly(m2, m6, a, b)
        n4, n6, r = _butterfly(m3, m7, c, d)
        m5, m7, t = _butterfly(m1, m5, c, d)
        m0, m1, m2, m3, m4, m6 = n0, n1, n2, n3, n4, n6
        store(choices + i, p | q << 1 | r << 4 | t << 5 | (low & 128) << 1 | (high & 128) << 2)
    even = minimum(minimum(m0 << 3, m2 << 3 | 2), minimum(m4 << 3 | 4, m6 << 3 | 6))
    state = minimum(even, minimum(minimum(m1 << 3 | 1, m3 << 3 | 3), minimum(m5 << 3 | 5, m7 << 3 | 7))) & 7
    at = s * work.pitch
    core, symbols, tables = work.core + at, work.symbols + at, work.tables + at
    clear(core, 2 * work.padded)
    for group in range(count - 1, -1, -1):
        i = groups[group]
        choice, whole = convert(load(choices + i, 16), i16), load(wholes + i, 16)
        parity, odd, sign = choice >> state & 1, state >> 2, whole >> 15
        lowest = (whole ^ sign) - 1
        size = maximum(lowest + ((parity * 2 ^ odd * 3) - lowest & 3), 0)
        size = select((choice & (odd + 1) << 8) * (1 - parity) > 0, np.int16(0), size)
        store(core + i, (size ^ sign) - sign)
        store(symbols + i, ((size + 1) >> 1 ^ sign) - sign)
        store(tables + i, load(levels + i, 16) * 2 + odd)
        state = ((state ^ parity * 2 ^ odd) & 3) * 2 + odd
