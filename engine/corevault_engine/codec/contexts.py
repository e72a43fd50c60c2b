"""What both ends know before a slice is coded. It all comes from earlier slices, so it vectorizes."""

import numpy as np

from corevault_engine.codec.layout import (
    DROPPED,
    LANES,
    LEVELS,
    MAX_PATCHES,
    MODE_TABLES,
    PADDING,
    PARENTS,
    QUIET,
    SMALL_PATCHES,
)
from corevault_engine.codec.vectors import (
    add_saturating,
    convert,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    repeat,
    store,
    total,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, clear, f32, i64


@inline
def coder_for(work: Struct, model: Struct) -> Struct:
    return model.small if work.patches < SMALL_PATCHES else model.large


@inline
def groups_of(work: Struct, s: int) -> Pointer:
    return work.groups + s * (MAX_PATCHES // LANES)


@inline
def mode_table(modes: Pointer, s: int) -> int:
    """By channel, and by how many of the slices one lower in x, in y and in channel were dropped."""
    table = MODE_TABLES + 4 * (s >= 64)
    table += (s & 7 > 0) & (modes[max(s - 1, 0)] == DROPPED)
    table += (s & 56 > 0) & (modes[max(s - 8, 0)] == DROPPED)
    return int(table + ((s >= 64) & (modes[max(s - 64, 0)] == DROPPED)))


@kernel
def expect(work: Struct, coder: Struct, s: int) -> None:
    """The expected magnitudes of slice s, in units of 1 / SCALE."""
    expected, history, pitch, padded = work.expected, work.history, work.pitch, work.padded
    weights, parents = coder.weights + s * (PARENTS + 1), coder.parents + s * PARENTS
    for i in range(0, padded, 16):
        store(expected + i, repeat(weights[PARENTS], 16))
    for k in range(0, PARENTS if s else 0, 4):
        a, b = history + parents[k] * pitch, history + parents[k + 1] * pitch
        c, d = history + parents[k + 2] * pitch, history + parents[k + 3] * pitch
        wa, wb = repeat(weights[k], 16), repeat(weights[k + 1], 16)
        wc, wd = repeat(weights[k + 2], 16), repeat(weights[k + 3], 16)
        for i in range(0, padded, 16):
            first = add_saturating(wa * load(a + i, 16), wb * load(b + i, 16))
            second = add_saturating(wc * load(c + i, 16), wd * load(d + i, 16))
            store(expected + i, add_saturating(load(expected + i, 16), add_saturating(first, second)))


@kernel
def set_levels(work: Struct, s: int, mode: int) -> None:
    """About 3 * log2(expected), read from the bits of a float, and the groups that are coded."""
    expected, levels, groups, count = work.expected, work.levels, groups_of(work, s), 0
    base, quiet = 32 * (mode >> 1) - 128 * 130, QUIET * (mode & 1)  # a shift is a quarter of an octave
    for i in range(0, work.padded, 16):
        octaves = convert(reinterpret(convert(load(expected + i, 16), f32), np.int32) >> 16, np.int16)
        level = minimum(maximum((octaves + base) * 3 >> 7, 0), LEVELS - 1)
        store(levels + i, level)
        groups[count] = i
        count += mask_bits(level < quiet) != 0xFFFF
    work.modes[s], work.group_counts[s] = mode, count
    store(levels + work.patches, repeat(np.uint16(PADDING), 16))


@kernel
def remember(work: Struct, s: int, values: Pointer) -> None:
    """History row 2s: the magnitudes of slice s. Row 2s + 1: their sum over four neighbouring patches."""
    cols, padded, centre = work.cols, work.padded, work.magnitudes + 64
    own, around = work.history + 2 * s * work.pitch, work.history + (2 * s + 1) * work.pitch
    digest = repeat(np.int16(0), 16)
    for i in range(0, padded, 16):
        value = load(values + i, 16)
        magnitude = minimum(convert(maximum(value, 0 - value), np.uint16), 127)
        store(centre + i, magnitude)
        store(own + i, magnitude)
        digest = digest * 31421 + value
    clear(centre + padded, 128)
    for i in range(0, padded, 16):
        across = load(centre + (i - 1), 16) + load(centre + (i + 1), 16)
        store(
            around + i, minimum(across + load(centre + (i - cols), 16) + load(centre + (i + cols), 16), 255)
        )
    absorb(work, i64(total(digest * (lane_numbers(16) * 5006 + 1))))


@kernel
def drop(work: Struct, s: int) -> None:
    work.modes[s], work.group_counts[s] = DROPPED, 0
    clear(work.core + s * work.pitch, 2 * work.padded)
    clear(work.history + 2 * s * work.pitch, 2 * work.pitch)


@inline
def absorb(work: Struct, value: int) -> None:
    """The digest rides in the rANS states that the encoder starts from, so it takes no room."""
    work.digest = (work.digest * 31421 + value) & 0xFFFF


@kernel
def seed(work: Struct, header: Pointer, size: int) -> int:
    """The digest of the header, which each tile's continues."""
    work.digest = 0
    for value in (work.flags, work.height, work.width):
        absorb(work, value)
    for i in range(size):
        absorb(work, i64(header[i]))
    return int(work.digest)


@kernel
def predict_means(work: Struct, means: Pointer, source: Pointer, target: Pointer, sign: int) -> None:
    """target = source + sign * the median prediction of each patch's mean from its neighbours', mod 2**16."""
    cols = work.cols
    for row in range(work.rows):
        start = row * cols
        guess = i64(means[start - cols]) if row else 0
        for i in range(start, start + cols):
            if i > start:
                guess = i64(means[i - 1])
                if row:
                    up = means[i - cols]
                    guess = max(min(guess, up), min(max(guess, up), guess + up - means[i - cols - 1]))
            target[i] = source[i] + sign * guess
