"""The decoder's entry: from what follows an image's shape to its pixels."""

from corevault_engine.codec.contexts import seed
from corevault_engine.codec.layout import COLOUR, JOB_BYTES, MAX_WORDS, job_at, model_at, workspace_at
from corevault_engine.codec.reader import read_core
from corevault_engine.codec.synthesis import write_pixels
from corevault_engine.codec.tiles import open_image, open_tile, set_step
from corevault_engine.codec.turns import read_colour, read_turns
from corevault_engine.kernels.compiling import entry, inline
from corevault_engine.kernels.pointers import Pointer, bytes_at, i64

ALL_TILES = -1


@inline
def _number(data: Pointer, size: int) -> int:
    value = 0
    for i in range(size):
        value |= i64(data[i]) << 8 * i
    return value


@entry
def decode_jobs(workspace: int, model_address: int, jobs: int, count: int, only: int) -> int:
    """Returns how many images were sound, stopping at the first that is not.

    With a tile's number as `only`, that tile's core is left in the workspace and no pixel is written.
    """
    work, model = workspace_at(workspace), model_at(model_address)
    for done in range(count):
        job = job_at(jobs + done * JOB_BYTES)
        tiles, data, size = open_image(work, job), bytes_at(job.data), job.size
        colour = 3 if job.flags & COLOUR else 0
        if size <= colour or size <= colour + data[colour] or not read_turns(work, model, data + colour):
            return done
        if colour:
            read_colour(work, data)
        at = colour + 1 + data[colour]
        digest = seed(work, data, at)
        for tile in range(tiles):
            length = size - at
            if tile < tiles - 1:
                length, at = _number(data + at, 3 * (length > 3)), at + 3
            if length & 1 or not 6 <= length <= min(size - at, 2 * MAX_WORDS):
                return done
            if only in (ALL_TILES, tile):
                open_tile(work, tile)
                set_step(work, digest, _number(data + at, 2))
                if not read_core(work, model, data + (at + 2), (length >> 1) - 1):
                    return done
                if only == ALL_TILES:
                    write_pixels(work, model)
            at += length
    return count
