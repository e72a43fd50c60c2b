"""Tables 3 and 5 of the paper: the slope of datasets, and how each defence moves it."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.robustness.corpus import print_header, print_row, read, to_pixels
from corevault import robustness
from corevault.robustness import DEFENCES, profile, slope

PAPER_SLOPE = -0.072
TABLE_5 = [
    ("crop-rescale", {}, -0.089),
    ("quilting", {}, -0.079),
    ("median", {}, -0.080),
    ("gaussian", {}, -0.088),
    ("non-local-means", {}, -0.081),
    ("total-variation", {}, -0.081),
    ("bit-depth", {"bits": 4}, -0.071),
    ("bit-depth", {"bits": 3}, -0.069),
    ("jpeg", {"quality": 75}, -0.072),
    ("jpeg", {"quality": 50}, -0.073),
    ("jpeg", {"quality": 25}, -0.073),
    ("jpeg", {"quality": 5}, -0.071),
    ("robust-tt", {}, None),
]


def noisy(pixels, rng):
    """The paper does not define its "30% noise". Here it is uniform, over 30% of the range of a pixel."""
    return to_pixels(pixels + 0.3 * 255 * rng.uniform(-0.5, 0.5, pixels.shape))


def table_3(paths, cifar, plot):
    rng = np.random.default_rng(0)
    datasets = [
        ("NIPS 2017", "-0.072 ± 0.019", map(read, paths)),
        ("NIPS 2017 + 30% noise", "-0.061 ± 0.016", (noisy(read(path), rng) for path in paths)),
    ]
    if cifar:
        datasets.append(("CIFAR-10", "-0.17 ± 0.04", map(read, sorted(cifar.rglob("*.jpg"))[::2])))
    print_header("dataset", "paper", "ours", "images")
    profiles = {}
    for name, paper, images in datasets:
        ours = profiles[name] = profile(images)
        print_row(name, paper, f"{ours.mean:.4f} ± {ours.deviation:.4f}", ours.count)
    if plot:
        robustness.plot_spectra(profiles, plot)


def table_5(paths):
    images = [read(path) for path in paths]
    before = np.array([slope(pixels) for pixels in images])
    print_header("defence", "paper's change", f"ours, {len(images)} images (± standard error)")
    for name, options, paper in TABLE_5:
        change = np.array([*map(slope, map(partial(DEFENCES[name], **options), images))]) - before
        print_row(
            " ".join([name, *(f"{key}={value}" for key, value in options.items())]),
            "none" if paper is None else f"{paper - PAPER_SLOPE:+.3f}",
            f"{change.mean():+.4f} ± {change.std(ddof=1) / np.sqrt(len(change)):.4f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="NIPS 2017 PNGs")
    parser.add_argument("--table", type=int, choices=(3, 5), help="only this one")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10 as JPEG files")
    parser.add_argument("--defended", type=int, default=50, help="images for Table 5")
    parser.add_argument("--plot", type=Path, help="where to draw the spectra")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.png"))
    if arguments.table != 5:
        table_3(paths, arguments.cifar, arguments.plot)
    if arguments.table != 3:
        table_5(paths[: arguments.defended])


if __name__ == "__main__":
    main()
