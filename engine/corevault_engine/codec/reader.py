"""A tile's stream to its integer last core: interleaved rANS with static tables.

The rANS words are read from the front and the escaped values from the back, until the two meet.
"""

import numpy as np
from numpy import int32 as i32

from corevault_engine.codec.contexts import (
    coder_for,
    drop,
    expect,
    groups_of,
    mode_table,
    predict_means,
    remember,
    set_levels,
)
from corevault_engine.codec.layout import (
    DROPPED,
    ESCAPE,
    LANES,
    MARGIN,
    MEAN_TABLES,
    PROB_BITS,
    SMALL_PATCHES,
    STATE_LOW,
    STATES,
)
from corevault_engine.codec.vectors import (
    Vector,
    convert,
    gather_twice,
    load,
    mask_bits,
    maximum,
    minimum,
    permute,
    repeat,
    select,
    shuffler,
    store,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, clear, copy, i64

_SLOT = (1 << PROB_BITS) - 1
_low_half, _high_half, _joined = shuffler(range(8)), shuffler(range(8, 16)), shuffler(range(16))


@inline
def _escaped(work: Struct) -> int:
    work.tail -= 1
    return i64(np.int16(work.words[work.tail]))


@inline
def _pull(work: Struct, coder: Struct, table: int) -> int:
    """One symbol, from the first state."""
    state = i64(work.states[0])
    entry = i64(coder.spans[256 * table + i64(coder.slots[table << PROB_BITS | state & _SLOT])])
    state = (entry & 4095) * (state >> PROB_BITS) + (state & _SLOT) - (entry >> 12 & 4095)
    if state < STATE_LOW:
        state = state << 16 | work.words[work.head]
        work.head += 1
    work.states[0] = state
    symbol = i64(np.int8(entry >> 24))
    return _escaped(work) if symbol == ESCAPE else symbol


@inline
def _refill(model: Struct, states: Vector, words: Pointer) -> tuple[Vector, int]:
    """Give the next words to those of eight states that ran low. Also returns how many."""
    low = states >> 16 == 0
    bits = mask_bits(low)
    fresh = permute(convert(load(words, 8), np.uint32), load(model.expansions + 8 * bits, 8))
    return select(low, states << 16 | fresh, states), model.popcounts[bits]


@inline
def _pull_slice(work: Struct, model: Struct, coder: Struct, s: int, coded: int) -> None:
    """`coded` is 1 for a slice that went through the trellis, and 0 for means."""
    levels, words, head, values = work.levels, work.words, work.head, work.core + s * work.pitch
    first, groups = (1 - coded) * MEAN_TABLES, groups_of(work, s)
    slots, spans = coder.slots + (first << PROB_BITS), coder.spans + 256 * first
    odd = trellis = repeat(np.int16(0), 16)
    for group in range(work.group_counts[s]):
        i, kept = groups[group], work.states + LANES * (group & 1)
        states = load(kept, 16)
        tables = convert((load(levels + i, 16) << coded) + odd, np.uint32)
        entries = gather_twice(spans, slots, tables << PROB_BITS | states & _SLOT, PROB_BITS)
        states = (entries & 4095) * (states >> PROB_BITS) + (states & _SLOT) - (entries >> 12 & 4095)
        low, used = _refill(model, _low_half(states), words + head)
        high, more = _refill(model, _high_half(states), words + (head + used))
        store(kept, _joined(low, high))
        head += used + more
        symbols = convert(convert(entries, i32) >> 24, np.int16)
        if mask_bits(symbols == ESCAPE):
            store(values + i, symbols)
            for lane in range(i, i + 16):
                if values[lane] == ESCAPE:
                    values[lane] = _escaped(work)
            symbols = load(values + i, 16)
        store(values + i, (symbols << coded) - minimum(maximum(symbols, -1), 1) * odd)
        # The next state's lowest bit does not wait for these symbols.
        odd, trellis = trellis >> 1 & 1 ^ odd, trellis >> 1 ^ odd * 5 ^ (symbols & coded) << 1
    work.head = head


@inline
def _pull_small_slice(work: Struct, coder: Struct, s: int, coded: int) -> None:
    """The same from one state, since more would outweigh a small tile."""
    trellis, values = work.trellis, work.core + s * work.pitch
    clear(trellis, 2 * LANES)
    for i in range(work.patches):
        state = i64(trellis[i & 15])
        odd = state & 1
        symbol = _pull(work, coder, (1 - coded) * MEAN_TABLES + (i64(work.levels[i]) << coded) + odd)
        values[i] = (symbol << coded) - min(max(symbol, -1), 1) * odd
        trellis[i & 15] = state >> 1 ^ odd * 5 ^ (symbol & coded) << 1


@kernel
def read_core(work: Struct, model: Struct, stream: Pointer, size: int) -> bool:
    """Decode `size` words, at most MAX_WORDS. False if they are corrupt."""
    coder, small = coder_for(work, model), work.patches < SMALL_PATCHES
    lanes = 1 if small else STATES
    copy(work.words + MARGIN, stream, 2 * size)
    copy(work.states, work.words + MARGIN, 4 * lanes)
    work.head, work.tail = MARGIN + 2 * lanes, MARGIN + size
    for s in range(64 * work.channels):
        if work.head > work.tail:
            return False
        mode = _pull(work, coder, mode_table(work.modes, s))
        if mode == DROPPED:
            drop(work, s)
            continue
        expect(work, coder, s)
        set_levels(work, s, mode)
        values, coded = work.core + s * work.pitch, int(s & 63 > 0)
        clear(values, 2 * work.padded)
        if small:
            _pull_small_slice(work, coder, s, coded)
        else:
            _pull_slice(work, model, coder, s, coded)
        remember(work, s, values)
        if not coded:
            predict_means(work, values, values, values, 1)
    sound = work.head == work.tail
    for lane in range(lanes):
        sound &= work.states[lane] == STATE_LOW + work.digest
    return bool(sound)
