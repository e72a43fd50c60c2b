"""The TT-SVD slope (section 4.3 of the paper): how fast an image's singular values decay."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corevault_engine.errors import BadInput, InvalidArgument, needs_extra
from corevault_engine.files import explained
from corevault_engine.tensor.arrays import real_array

Vector = NDArray[np.float64]

FITTED = slice(4, 25)  # the 5th to the 25th singular value
MIN_FITTED = 5
PROFILE_LENGTH = 100


@dataclass(frozen=True)
class Profile:
    """The slopes of a dataset's images. Those with no slope count in `skipped` and in nothing else."""

    count: int
    skipped: int
    mean: float
    deviation: float
    spectrum: tuple[float, ...]
    """The mean of the leading singular values, each image's divided by its first."""


def slope(pixels: ArrayLike) -> float:
    """The b of a·exp(bk) fitted to the 5th to 25th singular values, averaged over the steps of TT-SVD.

    Takes HW or HWC of any real dtype. NaN when a step has under nine non-zero singular values.
    """
    return _mean_decay(_spectra(pixels))


def profile(images: Iterable[ArrayLike]) -> Profile:
    count = skipped = 0
    total = squares = 0.0
    spectrum = np.zeros(PROFILE_LENGTH)
    for pixels in images:
        spectra = _spectra(pixels)
        decay = _mean_decay(spectra)
        if math.isnan(decay):
            skipped += 1
            continue
        count, total, squares = count + 1, total + decay, squares + decay**2
        for values in spectra:
            spectrum[: len(values)] += values / values[0] / len(spectra)
    if not count:
        return Profile(0, skipped, math.nan, math.nan, ())
    mean = total / count
    deviation = math.sqrt(max(0.0, squares / count - mean**2))
    return Profile(count, skipped, mean, deviation, tuple((spectrum[spectrum > 0] / count).tolist()))


def plot_spectra(profiles: Mapping[str, Profile], path: str | PathLike[str]) -> None:
    """Draw one line for each named profile. The file's suffix picks the format."""
    with needs_extra("plots", "Plotting"):
        from matplotlib.figure import Figure
    if not any(each.count for each in profiles.values()):
        raise InvalidArgument("There is nothing to plot. Pass a profile of images that have a slope.")
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    file = Path(path)
    if file.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InvalidArgument(f"{file} has no picture's suffix. End its name in .png, .svg or .pdf.")
    axes = figure.subplots()
    axes.axvspan(FITTED.start + 1, FITTED.stop, color="0.93")
    lines = [axes.semilogy(np.arange(len(each.spectrum)) + 1, each.spectrum)[0] for each in profiles.values()]
    labels = [f"{name}: {each.mean:.3f} ± {each.deviation:.3f}" for name, each in profiles.items()]
    for text in axes.legend(lines, labels, title="slope over the shaded range").get_texts():
        text.set_parse_math(False)  # names are users' text
    axes.set(xlabel="k", ylabel="mean of singular value k over the first")
    with explained(file):
        figure.savefig(file, dpi=120)


def _spectra(pixels: ArrayLike) -> list[Vector]:
    """Without truncation, the steps of TT-SVD on (rows, channels, columns) see these unfoldings' values."""
    tensor = real_array(pixels, "The image")
    if tensor.ndim not in (2, 3):
        raise BadInput(
            f"The image has the shape {tensor.shape}. Pass (height, width) or (height, width, channels)."
        )
    tensor = np.ascontiguousarray(np.atleast_3d(tensor).transpose(0, 2, 1))
    if peak := max(tensor.max(), -tensor.min()):
        tensor = tensor / peak  # squares of the values must not overflow
    rows, channels, columns = tensor.shape
    unfoldings = [tensor.reshape(rows, -1), tensor.reshape(-1, columns)]
    return [_leading_values(matrix) for matrix in unfoldings[: min(channels, 2)]]


def _leading_values(matrix: NDArray[np.float64]) -> Vector:
    """The largest singular values, less those that rounding error cannot tell from zero."""
    gram = matrix @ matrix.T if matrix.shape[0] <= matrix.shape[1] else matrix.T @ matrix
    squares = np.linalg.eigvalsh(gram)[::-1][:PROFILE_LENGTH]
    values: Vector = np.sqrt(squares[squares > squares[0] * max(matrix.shape) * np.finfo(np.float64).eps])
    return values


def _mean_decay(spectra: list[Vector]) -> float:
    return sum(_decay(values[FITTED]) for values in spectra) / len(spectra)


def _decay(values: Vector) -> float:
    """Least squares on the values themselves, not on their logarithms: that gives the paper's figures."""
    from scipy.optimize import least_squares

    if len(values) < MIN_FITTED:
        return math.nan
    values, steps = values / values[0], np.arange(len(values))
    start = np.polyfit(steps, np.log(values), 1, w=values)
    return float(least_squares(lambda line: np.exp(line[0] * steps + line[1]) - values, start).x[0])
