"""The clean images, their split into fitted and held-out, and the cache of their attacked copies."""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# The strengths of the paper's Tables 4 and 6, and those at which figure 7 is sampled.
TABLE_4 = {
    "fgm-linf": 0.0812, "fgm-l2": 0.0773, "bim-linf": 0.0778, "bim-l2": 0.0784, "cw": 0.0775,
    "deepfool": 0.0765, "ead": 0.0775, "universal-linf": 0.0832, "universal-l2": 0.0787,
}  # fmt: skip
TABLE_6 = {
    "fgm-linf": 0.071, "fgm-l2": 0.043, "bim-linf": 0.069, "bim-l2": 0.048, "cw": 0.046,
    "deepfool": 0.037, "ead": 0.046, "universal-linf": 0.052, "universal-l2": 0.056,
}  # fmt: skip
FIGURE_7 = (0.005, 0.02)
PATCH_SCALES = (0.06, 0.3, 0.6, 0.9)
FEW = 20  # images for the costly attacks
SOME = 50  # and for the cheap ones that no target rests on


def read(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def to_pixels(values):
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def grey(pixels):
    return np.asarray(Image.fromarray(pixels).convert("L"))


def grey_attacked(clean, attacked):
    """A stand-in for an attack on a grey image: the green channel's perturbation, added to the grey."""
    return to_pixels(grey(clean) + (attacked[..., 1] - clean[..., 1].astype(np.float32)))


def shrunk(pixels, side):
    return np.asarray(ImageOps.cover(Image.fromarray(pixels), (side, side), Image.Resampling.LANCZOS))


def strength(clean, attacked):
    """The paper's normalized ℓ2 dissimilarity."""
    clean = clean.astype(np.float32)
    return float(np.linalg.norm(attacked - clean) / np.linalg.norm(clean))


@dataclass(frozen=True)
class Corpus:
    """Every third PNG and every second JPEG, in sorted order, is for fitting. The rest are held out."""

    folder: Path
    photos: Path
    cache: Path

    def pngs(self, *, fitted):
        paths = sorted(self.folder.glob("*.png"))
        return [path for index, path in enumerate(paths) if (index % 3 == 0) == fitted]

    def jpegs(self, *, fitted):
        paths = sorted(path for path in self.photos.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
        return paths[0 if fitted else 1 :: 2]

    def labels(self):
        with (self.folder / "metadata.csv").open(encoding="utf-8") as file:
            return {row["file_name"]: int(row["label"]) for row in csv.DictReader(file)}

    def copy(self, path, attack, level):
        return self.cache / attack / str(level) / f"{path.stem}.png"

    def attacked(self, paths, attack, level):
        """Those of `paths` that have this copy."""
        found = [path for path in paths if self.copy(path, attack, level).exists()]
        if not found:
            raise SystemExit(f"The cache has no {attack} at {level}. Run benchmarks.robustness.attack first.")
        return found

    def pairs(self, paths, attack, level):
        """(clean, attacked) pixels. A copy that is not in the cache stops the run."""
        for path in paths:
            yield read(path), read(self.copy(path, attack, level))


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("folder", type=Path, help="NIPS 2017 PNGs, with metadata.csv (file_name, label)")
    arguments.add_argument("--photos", type=Path, required=True, help="JPEG photographs of mixed sizes")
    arguments.add_argument("--cache", type=Path, required=True, help="where attacked copies are kept")
    return arguments


def corpus_of(arguments):
    return Corpus(arguments.folder, arguments.photos, arguments.cache)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def share(flags):
    return f"{np.mean(flags):.1%} of {len(flags)}".replace(".0%", "%") if len(flags) else "no images"
