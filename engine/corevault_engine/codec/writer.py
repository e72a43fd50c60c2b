"""A tile's symbols to its stream: the mirror of reader.py, last symbol first."""

import numpy as np

from corevault_engine.codec.contexts import coder_for, groups_of, mode_table
from corevault_engine.codec.layout import (
    ESCAPE,
    LANES,
    MAX_WORDS,
    PROB_BITS,
    SMALL_PATCHES,
    STATE_LOW,
    STATES,
)
from corevault_engine.codec.vectors import repeat, store
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, copy, i64

_END = MAX_WORDS // 2 + 2 * STATES  # rANS words grow down from here, and escaped values up


@inline
def _push(work: Struct, spans: Pointer, value: int, symbol: int, head: int) -> tuple[int, int]:
    """The rANS state that follows `value`, and the stream's new head."""
    span = i64(spans[symbol & 255])
    if (span & 4095 == 0) | (abs(symbol) > 127):
        work.words[work.tail], span = symbol, i64(spans[ESCAPE & 255])
        work.tail += 1
    frequency = span & 4095
    full = i64(value >= frequency << (32 - PROB_BITS))
    work.words[head - 1] = value
    value >>= 16 * full
    quotient = i64(np.uint32(value) // np.uint32(frequency))
    return value + (span >> 12 & 4095) + quotient * ((1 << PROB_BITS) - frequency), head - full


@kernel
def write_core(work: Struct, model: Struct) -> None:
    """Leaves the stream in `work.words`, from `work.head` to `work.tail`."""
    spans, states = coder_for(work, model).spans, work.states
    lanes = 1 if work.patches < SMALL_PATCHES else STATES
    store(states, repeat(STATE_LOW + work.digest, STATES))
    head = work.tail = _END
    for s in range(64 * work.channels - 1, -1, -1):
        symbols, tables = work.symbols + s * work.pitch, work.tables + s * work.pitch
        for group in range(work.group_counts[s] - 1, -1, -1):
            start = i64(groups_of(work, s)[group])
            if lanes == 1:  # each symbol waits for the last, so the state stays in a register
                state = i64(states[0])
                for i in range(start + LANES - 1, start - 1, -1):
                    state, head = _push(work, spans + 256 * i64(tables[i]), state, i64(symbols[i]), head)
                states[0] = state
            else:
                own = states + (LANES * (group & 1) - start)
                for i in range(start + LANES - 1, start - 1, -1):
                    own[i], head = _push(
                        work, spans + 256 * i64(tables[i]), i64(own[i]), i64(symbols[i]), head
                    )
        table = spans + 256 * mode_table(work.modes, s)
        states[0], head = _push(work, table, i64(states[0]), i64(work.modes[s]), head)
    work.head = head - 2 * lanes
    copy(work.words + work.head, states, 4 * lanes)
