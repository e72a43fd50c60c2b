"""What the detector sees of an image: the spectrum of its 4×4 patches.

Photographs have almost no fine colour texture, and almost no texture at all where they are flat.
A perturbation that follows a CNN's gradient adds both.
"""

import numpy as np
from numpy.typing import NDArray

from corevault_engine.robustness.arrays import Pixels

Matrix = NDArray[np.float32]

MIN_SIDE = 64
CENTRE = 0.875  # the square that classifiers crop, and so the only part that an attack must touch
MAX_PATCHES_A_SIDE = 64
MIN_UNSATURATED = 128
SATURATION_MARGIN = 12
ROUNDING_NOISE = 0.3  # in grey levels
EVEN_CONTRAST = 10
BATCH = 120  # patches; for more, OpenBLAS starts threads that fight ours for the cores

_COSINES = np.cos(np.pi * np.outer(np.arange(4), np.arange(4) + 0.5) / 4)
_WAVES = np.kron(_COSINES, _COSINES)[1:]  # the 2-D DCT, less the patch's mean
_BANDS = np.add.outer(np.arange(4), np.arange(4)).ravel()[1:].clip(max=5) == np.arange(1, 6)[:, None]
_BAND_MEANS = (_BANDS / _BANDS.sum(axis=1, keepdims=True)).T


def _basis(colours: list[list[int]]) -> Matrix:
    rows = np.concatenate([np.kron(_WAVES, colour) for colour in colours])
    basis: Matrix = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    return basis


_GREY_BASIS = _basis([[1]])
_COLOUR_BASIS = _basis([[1, 1, 1], [1, 0, -1], [1, -2, 1]])  # brightness and two opponent colours


def patch_spectrum(pixels: Pixels) -> NDArray[np.float64]:
    """Logarithms of 30 amplitudes for a grey image and 90 for a colour one. Sides are MIN_SIDE or more.

    Three views: all patches, the flattest quarter, and all with their contrast evened out. For each, in
    brightness and in the two colours: the singular values in five groups, and the DCT in five bands.
    """
    patches = _patches(np.atleast_3d(pixels))
    if patches.shape[2] == 3 and all(np.array_equal(patches[..., 0], patches[..., k]) for k in (1, 2)):
        patches = patches[..., :1]
    waves = _waves(_unsaturated(patches.reshape(len(patches), -1)))
    energy = np.einsum("cwp,cwp->cp", waves, waves) / len(_WAVES)
    quarter = waves.shape[2] // 4
    everywhere = _amplitudes(waves)
    flattest = _amplitudes(waves.take(np.argpartition(energy[0], quarter)[:quarter], axis=2))
    waves *= (EVEN_CONTRAST / np.sqrt(energy + 1))[:, None]
    return np.concatenate([everywhere, flattest, _amplitudes(waves)], axis=None)


def _patches(image: Pixels) -> Pixels:
    """(patch, pixel, channel), from an even grid over the centre: a large image costs no more."""
    height, width, channels = image.shape
    count = int(min(height, width) * CENTRE) // 4
    top, left = (height - 4 * count) // 2, (width - 4 * count) // 2
    grid = image[top : top + 4 * count, left : left + 4 * count].reshape(count, 4, count, 4, channels)
    chosen = np.linspace(0, count - 1, min(count, MAX_PATCHES_A_SIDE)).astype(int)
    return grid[chosen[:, None], :, chosen].reshape(-1, 16, channels)


def _unsaturated(rows: Pixels) -> Pixels:
    """Clipping hides half of an attack, so black and white patches count only where there is little else."""
    brightness = np.einsum("ij->i", rows, dtype=np.uint16) / rows.shape[1]
    kept = np.abs(brightness - 127.5) < 127.5 - SATURATION_MARGIN
    return rows.compress(kept, axis=0) if np.count_nonzero(kept) >= MIN_UNSATURATED else rows


def _waves(rows: Pixels) -> Matrix:
    """(colour, wave, patch)"""
    basis = _GREY_BASIS if rows.shape[1] == 16 else _COLOUR_BASIS
    waves = np.empty((len(basis), len(rows)), np.float32)
    for start in range(0, len(rows), BATCH):
        batch = np.s_[start : start + BATCH]
        np.matmul(basis, rows[batch].astype(np.float32).T, out=waves[:, batch])
    return waves.reshape(-1, len(_WAVES), len(rows))


def _amplitudes(waves: Matrix) -> NDArray[np.float64]:
    grams = (waves @ waves.mT).astype(np.float64) / waves.shape[2]
    singular = np.log(np.sqrt(np.linalg.eigvalsh(grams).clip(0)) + ROUNDING_NOISE)
    bands = np.log(np.sqrt(grams.diagonal(axis1=1, axis2=2) @ _BAND_MEANS) + ROUNDING_NOISE)
    return np.hstack([singular.reshape(len(grams), -1, 3).mean(axis=2), bands])
