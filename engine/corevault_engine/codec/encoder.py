"""The encoder's entry: survey an image, fit its cores, then quantize and write each tile."""

import math

from corevault_engine.codec.analysis import analyse
from corevault_engine.codec.contexts import seed
from corevault_engine.codec.fitting import fit_colour, fit_turns, turn_slices
from corevault_engine.codec.layout import (
    BINS,
    COLOUR,
    JOB_BYTES,
    LAPPED,
    SAMPLE_PATCHES,
    SMALL_PATCHES,
    job_at,
    model_at,
    workspace_at,
)
from corevault_engine.codec.rate import quantize_tile
from corevault_engine.codec.survey import (
    count_magnitudes,
    octaves_for_error,
    predicted_error,
    rough_bits,
)
from corevault_engine.codec.tiles import open_area, open_image, open_tile
from corevault_engine.codec.turns import read_colour, read_turns
from corevault_engine.codec.writer import write_core
from corevault_engine.kernels.compiling import entry, inline
from corevault_engine.kernels.pointers import Pointer, Struct, bytes_at, clear, copy

_SAMPLE_PITCH = SAMPLE_PATCHES + 16


@inline
def _choose_filter(work: Struct, model: Struct, step: float) -> bool:
    """Lapping hurts an image that was once a JPEG with the same 8×8 blocks. Try a band both ways.

    Returns whether that has left the whole image analysed, the way that was chosen.
    """
    height, width = min(work.height, 64), min(work.width, 312)
    open_area(work, (work.height - height) >> 1 & -8, (work.width - width) >> 1 & -8, height, width)
    saving, bias = 0.0, 0.98 if work.patches < SMALL_PATCHES else 1.015  # by which the estimate is off
    for _ in range(2):
        analyse(work, model)
        saving = rough_bits(work, step) - saving * bias
        work.flags ^= LAPPED
    if saving <= 0:
        work.flags |= LAPPED
    return bool(saving <= 0 and height == work.height and width == work.width)


@inline
def _survey(work: Struct, model: Struct, tiles: int, analysed: bool) -> int:
    """Count all tiles' magnitudes in `work.remaining`, and fill the sample. Returns its number of patches."""
    stride = max(8, ((work.height + 7) >> 3) * ((work.width + 7) >> 3) * 8 // SAMPLE_PATCHES + 1)
    clear(work.remaining, 8 * BINS)
    count = at = 0
    for tile in range(tiles):
        open_tile(work, tile)
        if not analysed:
            analyse(work, model)
        count_magnitudes(work)
        for b in range(BINS):
            work.remaining[b] += work.histogram[b]
        while tiles > 1 and at < work.patches and count < SAMPLE_PATCHES:
            for s in range(64 * work.channels):
                copy(work.sample + (s * _SAMPLE_PITCH + count), work.exact + (s * work.pitch + (at & -8)), 32)
            count, at = count + 8, at + stride
        at -= work.patches
    return count


@inline
def _fit(work: Struct, model: Struct, tiles: int, mean_error: float) -> int:
    """Choose the cores and write them to `work.header`. Returns its size."""
    header, colour = work.header, 3 if work.flags & COLOUR else 0
    if colour:
        fit_colour(work, header)
        read_colour(work, header)
    count = _survey(work, model, tiles, _choose_filter(work, model, 2.7 * math.sqrt(mean_error)))
    slices, pitch, share = work.sample, _SAMPLE_PITCH, min(64 * count / (work.height * work.width), 1.0)
    if tiles == 1:
        slices, pitch, count, share = work.exact, work.pitch, work.patches, 1.0
    step = 2 ** octaves_for_error(
        model, work.remaining, mean_error * work.height * work.width * work.channels
    )
    fit_turns(work, model, slices, pitch, count, share, step, header + colour)
    read_turns(work, model, header + colour)
    return int(colour + 1 + header[colour])


@inline
def _emit(job: Struct, at: int, source: Pointer, size: int) -> int:
    """What does not fit is only counted."""
    if at + size <= job.size:
        copy(bytes_at(job.data + at), source, size)
    return at + size


@entry
def encode_jobs(workspace: int, model_address: int, jobs: int, count: int) -> None:
    """A job comes with the room at `data` and the squared error allowed, and leaves with those it needs."""
    work, model = workspace_at(workspace), model_at(model_address)
    for done in range(count):
        job = job_at(jobs + done * JOB_BYTES)
        tiles = open_image(work, job)
        samples, budget = job.height * job.width * work.channels, job.error
        size = _fit(work, model, tiles, (budget + 0.5) / samples)
        digest = seed(work, work.header, size)
        at = _emit(job, 0, work.header, size)
        predicted = actual = 1.0
        for tile in range(tiles):
            if tiles > 1:
                open_tile(work, tile)
                analyse(work, model)
                count_magnitudes(work)
                for i in range(0, 2 * work.turn_count, 2):
                    first, second = work.turn_pairs[i] * work.pitch, work.turn_pairs[i + 1] * work.pitch
                    cosine, sine = work.turn_angles[i], work.turn_angles[i + 1]
                    turn_slices(work.exact + first, work.exact + second, work.patches, cosine, sine)
            samples -= work.tile_height * work.tile_width * work.channels
            correction = 1 + (actual - predicted) / (predicted + 0.1 * job.error)  # by the tiles so far
            code, error = quantize_tile(work, model, digest, job.error, budget, samples, correction)
            budget -= error
            predicted += predicted_error(model, work.histogram, math.log2(work.step))
            actual += error
            for b in range(BINS):
                work.remaining[b] = max(work.remaining[b] - work.histogram[b], 0.0)
            write_core(work, model)
            words = work.tail - work.head
            for i in range(5):
                work.header[i] = (2 * words + 2 | code << 24) >> 8 * i
            skip = 3 if tile == tiles - 1 else 0  # the last tile's length is what is left
            at = _emit(job, _emit(job, at, work.header + skip, 5 - skip), work.words + work.head, 2 * words)
        job.flags, job.size, job.error = work.flags, at, job.error - budget
