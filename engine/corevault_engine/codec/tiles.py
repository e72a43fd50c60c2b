"""An image is cut into near-equal tiles, whose borders fall between patches."""

from corevault_engine.codec.layout import COLOUR, TILE
from corevault_engine.kernels.compiling import kernel
from corevault_engine.kernels.pointers import Struct


def tile_side(size: int) -> int:
    """The side of every tile along one axis but the last, which takes the rest."""
    count = (size + TILE - 1) // TILE
    return (size + 8 * count - 1) // (8 * count) * 8


_tile_side = kernel(tile_side)


@kernel
def open_image(work: Struct, job: Struct) -> int:
    """Returns the number of tiles."""
    work.flags, work.height, work.width, work.pixels = job.flags, job.height, job.width, job.pixels
    work.channels = 3 if job.flags & COLOUR else 1
    return int((job.height + TILE - 1) // TILE * ((job.width + TILE - 1) // TILE))


@kernel
def open_area(work: Struct, top: int, left: int, height: int, width: int) -> None:
    work.origin = work.pixels + (top * work.width + left) * work.channels
    work.tile_height, work.tile_width = height, width
    work.rows, work.cols = (height + 7) >> 3, (width + 7) >> 3
    work.patches = work.rows * work.cols
    work.padded = (work.patches + 15) & -16
    work.pitch = (work.patches + 39) & -32 | 32  # an odd number of cache lines, and room for a vector more


@kernel
def open_tile(work: Struct, number: int) -> None:
    across = (work.width + TILE - 1) // TILE
    height, width = _tile_side(work.height), _tile_side(work.width)
    top, left = number // across * height, number % across * width
    open_area(work, top, left, min(height, work.height - top), min(width, work.width - left))


@kernel
def set_step(work: Struct, digest: int, code: int) -> None:
    """A step is a 16-bit float with 12 bits of fraction, from 2**-6. It also starts the tile's digest."""
    work.step = ((code & 4095) + 4096 << (code >> 12)) * 2.0**-18
    work.digest = digest + code
