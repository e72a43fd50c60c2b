"""Pixels to a tile's unquantized last core, by windows: the mirror of synthesis.py."""

import numpy as np

from corevault_engine.codec.layout import LAPPED, LINE
from corevault_engine.codec.transform import lap, scaled, to_spectrum
from corevault_engine.codec.vectors import (
    convert,
    lane_numbers,
    load,
    load_rows,
    reinterpret,
    repeat,
    shuffler,
    store,
    store_rows,
    transpose,
)
from corevault_engine.kernels.compiling import inline, kernel
from corevault_engine.kernels.pointers import Pointer, Struct, bytes_at, clear, copy, f32

_from_right = shuffler(range(1, 9))
_add_fourth_bytes = shuffler([3 * (i // 4) + i % 4 for i in range(32)])


@inline
def _read_strip(work: Struct, row: int) -> None:
    """The tile's lines 8 * row - 4 to 8 * row + 3, four pixels in, with its last line and column repeated."""
    channels = work.channels
    size = work.tile_width * channels
    for y in range(8):
        line = work.strip + (y * LINE + 4 * channels)
        source = min(max(8 * row - 4 + y, 0), work.tile_height - 1)
        copy(line, bytes_at(work.origin + source * work.width * channels), size)
        for i in range(size, 8 * work.cols * channels):
            line[i] = line[i - channels]


@inline
def _read_windows(work: Struct, source: Pointer) -> None:
    """Fill the block from eight windows, through the colour core."""
    block, packed, g, grey = work.block, work.packed, work.colour, work.channels == 1
    for y in range(8):
        for window in range(8):
            if grey:
                store(packed + 8 * window, load(source + (y * LINE + 8 * window), 8))
            else:
                pixels = _add_fourth_bytes(load(source + (y * LINE + 24 * window), 32))
                store(packed + 8 * window, reinterpret(pixels, np.uint32))
        store_rows(packed, 8, transpose(load_rows(packed, 8)))
        for x in range(8):
            at, words = block + (64 * y + 8 * x), load(packed + 8 * x, 8)
            red = convert(words & 255, f32) - 128
            if grey:
                store(at, red)
            else:
                green, blue = convert(words >> 8 & 255, f32) - 128, convert(words >> 16 & 255, f32) - 128
                for c in range(3):
                    store(at + 512 * c, red * g[c] + green * g[3 + c] + blue * g[6 + c])


@kernel
def analyse(work: Struct, model: Struct) -> None:
    """Fill `work.exact` for the unturned spatial cores."""
    block, exact, pitch, cols, channels = work.block, work.exact, work.pitch, work.cols, work.channels
    lapped = work.flags // LAPPED & 1
    mix, gains = model.filters, model.gains + 64 * lapped
    for row in range(work.rows + 1):
        _read_strip(work, row)
        between_rows = repeat(f32(lapped * (0 < row < work.rows)), 8)
        for chunk in range(cols // 8, -1, -1):
            _read_windows(work, work.strip + 64 * channels * chunk)
            for column in range(8 * channels):
                at = block + ((column >> 3) * 512 + (column & 7) * 8)
                carried = work.above + 32 * (24 * chunk + column)
                y, up = lap(mix, load_rows(at, 64), between_rows), load_rows(carried, 8)
                store_rows(carried, 8, (y[4], y[5], y[6], y[7]))
                store_rows(at, 64, to_spectrum((up[0], up[1], up[2], up[3], y[0], y[1], y[2], y[3])))
            windows = lane_numbers(8) + 8 * chunk
            between_cols = convert((windows > 0) & (windows < cols * lapped), f32)
            for line in range(8 * channels if row else 0):
                carried = work.beside + 64 * line
                x, right = lap(mix, load_rows(block + 64 * line, 8), between_cols), load_rows(carried, 8)
                a, b = _from_right(x[0], right[0]), _from_right(x[1], right[1])
                c, d = _from_right(x[2], right[2]), _from_right(x[3], right[3])
                store_rows(carried, 8, (x[0], x[1], x[2], x[3]))
                spectrum = scaled(to_spectrum((x[4], x[5], x[6], x[7], a, b, c, d)), gains + (8 * line & 63))
                # Lanes past the row's end land on the next row, which is written later.
                store_rows(exact + (8 * line * pitch + (row - 1) * cols + 8 * chunk), pitch, spectrum)
    for s in range(64 * channels):
        clear(exact + (s * pitch + work.patches), 4 * (work.padded - work.patches))
