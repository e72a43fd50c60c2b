"""An image's bytes as a tensor network, and a network's contraction as pixels.

The tensor has the modes (channel, y, x, patch): the pre-filtered image minus 128, in 8×8 patches
counted along its rows.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corevault_engine.codec.batches import Pixels, decode_tile
from corevault_engine.codec.container import Header, as_bytes, read_header
from corevault_engine.codec.layout import COLOUR, HT, LAPPED
from corevault_engine.codec.model import DCT, FAST_GAINS, MEAN_STEPS, Array, trained_tables
from corevault_engine.codec.tiles import tile_side
from corevault_engine.errors import BadInput

_TREE = ((0, (1, 2)), 3)


def cores(data: bytes | memoryview) -> Any:
    """The image's factors: a TensorLy TTTensor for the format "tt", an HTTensor for "ht"."""
    data = as_bytes(data)
    header = read_header(data)
    channels = 3 if header.flags & COLOUR else 1
    last = np.empty((64 * channels, *_grid(header)), np.float32)
    for number, (rows, cols) in enumerate(_tiles(header)):
        work, tile = decode_tile(data, number), last[:, rows, cols]
        slices = work["core"][: len(last) * work["pitch"]].reshape(len(last), -1)
        tile[:] = slices[:, : work["patches"]].reshape(tile.shape) * work["step"]
    last[::64] *= MEAN_STEPS
    colour = work["colour"].astype(np.float64) if channels == 3 else np.ones((1, 1))
    gains = trained_tables()["gains"][1, header.flags // LAPPED & 1]
    # The gains are an outer product; row 1 is free of the means' own factor.
    spatial = DCT.T * gains[8:16] / np.sqrt(gains[9]) / FAST_GAINS
    matrix = last.reshape(len(last), -1)
    kept = matrix.any(1) | (np.arange(len(last)) == 0)
    if header.flags & HT:
        return _hierarchy(colour, spatial, _stages(work, "ht"), kept, matrix[kept])
    return _train(colour, spatial, _stages(work, "tt"), kept, matrix[kept])


def _stages(work: Array, format: str) -> Array:
    """For each core that has rotations, their product as a matrix on all slices."""
    stage_of = trained_tables()[f"{format}_stages"]
    stages = np.tile(np.eye(64 * work["channels"]), (4, 1, 1))
    for i in range(work["turn_count"]):
        matrix, pair = stages[stage_of[work["turn_sources"][i]]], work["turn_pairs"][i]
        cosine, sine = work["turn_angles"][i]
        matrix[:, pair] = matrix[:, pair] @ [[cosine, -sine], [sine, cosine]]
    return stages


def _train(colour: Array, spatial: Array, stages: Array, kept: Array, last: Array) -> Any:
    from tensorly.tt_tensor import TTTensor

    down = spatial @ stages[0, ::8, ::8].reshape(len(colour), 8, -1)
    across = spatial @ stages[1][:, kept].reshape(-1, 8, len(last))
    used = across.any((1, 2))
    factors = colour[None], down[:, :, used], across[used], last[:, :, None]
    return TTTensor([factor.astype(np.float32, copy=False) for factor in factors])


def _hierarchy(colour: Array, spatial: Array, stages: Array, kept: Array, last: Array) -> Any:
    from corevault_engine.tensor.ht import HTTensor

    top = stages[3][:, kept].reshape(len(colour), 64, -1)
    used = top.any((0, 2))
    frames = [colour, spatial @ stages[0, :64:8, :64:8], spatial @ stages[1, :8, :8], last.T]
    plane = stages[2, :64, :64].reshape(8, 8, 64)
    root = np.eye(len(last))[:, :, None]
    return HTTensor(_TREE, frames, {(1, 2): plane[:, :, used], _TREE[0]: top[:, used], _TREE: root})


def to_pixels(tensor: ArrayLike, data: bytes | memoryview) -> Pixels:
    """Post-filter and round `cores(data).to_tensor()`, or any tensor of its shape, into an image."""
    header = read_header(as_bytes(data))
    (rows, cols), channels = _grid(header), 3 if header.flags & COLOUR else 1
    patches = np.array(tensor, np.float32)
    if patches.shape != (channels, 8, 8, rows * cols):
        raise BadInput(
            f"These cores contract to the shape {(channels, 8, 8, rows * cols)}, not {patches.shape}."
        )
    patches = patches.reshape(channels, 8, 8, rows, cols).transpose(3, 1, 4, 2, 0)
    for down, across in _tiles(header) if header.flags & LAPPED else ():
        tile = patches[down, :, across]
        _post_filter(tile)
        _post_filter(tile.transpose(2, 3, 0, 1, 4))
    image = patches.reshape(8 * rows, 8 * cols, channels)[: header.height, : header.width]
    return np.ascontiguousarray(np.clip(image + 128.5, 0, 255).reshape(header.shape), np.uint8)


def _post_filter(tile: Array) -> None:
    """Between the patches along axis 0, whose samples run along axis 1."""
    before, after = tile[:-1, :3:-1], tile[1:, :4]
    change = np.einsum("ij,pj...->pi...", trained_tables()["filters"][1], before - after)
    before += change
    after -= change


def _grid(header: Header) -> tuple[int, int]:
    return (header.height + 7) // 8, (header.width + 7) // 8


def _tiles(header: Header) -> list[tuple[slice, slice]]:
    """In patches."""
    down, across = (
        [slice(start // 8, (start + tile_side(size)) // 8) for start in range(0, size, tile_side(size))]
        for size in (header.height, header.width)
    )
    return list(product(down, across))
