"""Contract a tile's cores, post-filter and round: quantized values to pixels.

The work goes by windows: 8×8 pixels centred on the corner where four patches meet, so that a window
holds all that the filter mixes. Eight windows side by side fill a vector and stay in the first cache.
"""

import numpy as np

from corevault_engine.codec.layout import LAPPED, LINE
from corevault_engine.codec.transform import lap, scaled, to_samples, turn
from corevault_engine.codec.vectors import (
    Vector,
    convert,
    lane_numbers,
    load,
    load_rows,
    maximum,
    minimum,
    reinterpret,
    repeat,
    shuffler,
    store,
    store_rows,
    transpose,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, bytes_at, copy, f32

_from_left = shuffler(range(7, 15))
_drop_fourth_bytes = shuffler([i for i in range(32) if i % 4 < 3] + [3] * 8)


@inline
def _to_byte(value: Vector) -> Vector:
    return convert(minimum(maximum(value + 128.5, 0), 255), np.uint32)


@inline
def _write_windows(work: Struct, target: Pointer) -> None:
    """Contract the block with the colour core, round it, and lay its eight windows side by side."""
    block, packed, g, grey = work.block, work.packed, work.colour, work.channels == 1
    for y in range(8):
        for x in range(8):
            at = block + (64 * y + 8 * x)
            a = load(at, 8)
            if grey:
                store(packed + 8 * x, _to_byte(a))
            else:
                b, c = load(at + 512, 8), load(at + 1024, 8)
                red = _to_byte(a * g[0] + b * g[1] + c * g[2])
                green = _to_byte(a * g[3] + b * g[4] + c * g[5])
                store(packed + 8 * x, red | green << 8 | _to_byte(a * g[6] + b * g[7] + c * g[8]) << 16)
        store_rows(packed, 8, transpose(load_rows(packed, 8)))
        for window in range(8):
            pixels = load(packed + 8 * window, 8)
            if grey:
                store(target + (y * LINE + 8 * window), pixels)
            else:
                store(target + (y * LINE + 24 * window), _drop_fourth_bytes(reinterpret(pixels, np.uint8)))


@kernel
def synthesise_strip(work: Struct, model: Struct, row: int) -> None:
    """Put the tile's lines 8 * row - 4 to 8 * row + 3 in the strip, four pixels in. Rows go in order."""
    block, core, pitch, cols, channels = work.block, work.core, work.pitch, work.cols, work.channels
    pairs, angles, scales, mix = work.turn_pairs, work.turn_angles, work.scales, model.filters + 16
    lapped = work.flags // LAPPED & 1
    for s in range(64):
        scales[s] = model.gains[128 + 64 * lapped + s] * work.step
    between_rows = repeat(f32(lapped * (0 < row < work.rows)), 8)
    for chunk in range(cols // 8 + 1):
        if row < work.rows:
            for s in range(64 * channels):
                store(block + 8 * s, load(core + (s * pitch + row * cols + 8 * chunk), 8))
            for i in range(2 * work.turn_count - 2, -1, -2):
                turn(block + 8 * pairs[i], block + 8 * pairs[i + 1], angles[i], -angles[i + 1])
            windows = lane_numbers(8) + 8 * chunk
            between_cols = convert((windows > 0) & (windows < cols * lapped), f32)
            for line in range(8 * channels):
                at, carried = block + 64 * line, work.beside + 64 * line
                x, left = (
                    to_samples(scaled(load_rows(at, 8), scales + (8 * line & 63))),
                    load_rows(carried, 8),
                )
                a, b = _from_left(left[0], x[4]), _from_left(left[1], x[5])
                c, d = _from_left(left[2], x[6]), _from_left(left[3], x[7])
                store_rows(carried, 8, (x[4], x[5], x[6], x[7]))
                store_rows(at, 8, lap(mix, (a, b, c, d, x[0], x[1], x[2], x[3]), between_cols))
        for column in range(8 * channels):
            at, carried = (
                block + ((column >> 3) * 512 + (column & 7) * 8),
                work.above + 32 * (24 * chunk + column),
            )
            y, up = to_samples(load_rows(at, 64)), load_rows(carried, 8)
            store_rows(carried, 8, (y[4], y[5], y[6], y[7]))
            store_rows(at, 64, lap(mix, (up[0], up[1], up[2], up[3], y[0], y[1], y[2], y[3]), between_rows))
        _write_windows(work, work.strip + 64 * channels * chunk)


@inline
def write_pixels(work: Struct, model: Struct) -> None:
    """Decode the tile into the image."""
    for y in range(-4, work.tile_height):
        if (y + 4) & 7 == 0:
            synthesise_strip(work, model, (y + 4) >> 3)
        if y >= 0:
            line = work.strip + (((y + 4) & 7) * LINE + 4 * work.channels)
            copy(
                bytes_at(work.origin + y * work.width * work.channels), line, work.tile_width * work.channels
            )
