"""Image quilting as a defence (Guo et al., 2018): rebuild an image from patches of clean photographs."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from corevault_engine.errors import needs_extra
from corevault_engine.robustness.arrays import Pixels, checked_pixels, rounded_pixels

SIDE = 5
STEP = 3
PATCHES_PER_PHOTOGRAPH = 1024


def quilt(pixels: Pixels) -> Pixels:
    """Each 5×5 patch keeps its mean colour and takes the nearest clean texture. Overlaps are averaged."""
    image = np.atleast_3d(checked_pixels(pixels))
    height, width, channels = image.shape
    textures = _clean_textures(channels)
    half_energies = (textures**2).sum(axis=1) / 2
    padded = np.pad(image, ((0, SIDE), (0, SIDE), (0, 0)), mode="edge")
    total = np.zeros(padded.shape, np.float32)
    layers = np.zeros((*padded.shape[:2], 1), np.float32)
    for top in range(0, height, STEP):
        patches = sliding_window_view(padded[top : top + SIDE], SIDE, axis=1)[:, :width:STEP]
        patches = patches.transpose(1, 0, 3, 2).astype(np.float32)  # patch, y, x, channel
        # Textures have no mean, so the patches' own means do not sway the match.
        nearest = (patches.reshape(len(patches), -1) @ textures.T - half_energies).argmax(axis=1)
        sewn = textures[nearest].reshape(patches.shape) + patches.mean(axis=(1, 2), keepdims=True)
        for x in range(SIDE):
            place = np.s_[top : top + SIDE, x : x + width : STEP]
            total[place] += sewn[:, :, x].transpose(1, 0, 2)
            layers[place] += 1
    return rounded_pixels(total[:height, :width] / layers[:height, :width]).reshape(np.shape(pixels))


@functools.cache
def _clean_textures(channels: int) -> NDArray[np.float32]:
    """Rows of (y, x, channel) with no mean, from the photographs that scikit-image bundles."""
    with needs_extra("plots", "The quilting defence"):
        from skimage import data
    chosen = []
    for photograph in (data.astronaut(), data.coffee(), data.chelsea(), data.rocket()):
        windows = sliding_window_view(photograph[..., :channels], (SIDE, SIDE), axis=(0, 1))
        places = np.linspace(0, windows.shape[0] * windows.shape[1] - 1, PATCHES_PER_PHOTOGRAPH, dtype=int)
        chosen.append(windows[np.unravel_index(places, windows.shape[:2])].transpose(0, 2, 3, 1))
    patches = np.concatenate(chosen).astype(np.float32)
    patches -= patches.mean(axis=(1, 2), keepdims=True)
    patches[0] = 0  # so that a flat region stays flat
    return patches.reshape(len(patches), -1)
