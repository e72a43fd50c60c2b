"""Table 6 of the paper with the shipped detector, on held-out images; and what it misses or mistakes."""

import numpy as np
from PIL import Image, ImageFilter
from skimage import data as samples

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import PATCH_SCALES, TABLE_6, print_header, print_row, read, share
from corevault import codec
from corevault.robustness import DEFENCES, THRESHOLD, score

PHOTOGRAPHS = (
    "astronaut", "brick", "camera", "cell", "chelsea", "clock", "coffee", "coins", "grass", "gravel",
    "hubble_deep_field", "immunohistochemistry", "moon", "page", "retina", "rocket", "text",
)  # fmt: skip
FIXED_RADIUS = [
    ("fgm-linf", "8-255"),
    ("bim-linf", "8-255"),
    ("fgm-linf", "4-255"),
    ("fgm-linf", "2-255"),
    ("inception-fgm-linf", "8-255"),
    ("inception-bim-linf", "8-255"),
]
WEAK = [(attack, 0.005) for attack in ("bim-l2", "cw", "deepfool")]


def flagged(images):
    return share([score(pixels) > THRESHOLD for pixels in images])


def attacks(corpus, kind, paths, rows):
    false_positives = flagged(map(read, paths))
    print_header(f"attack on {kind}", "level", "strength", "flagged", "false positives")
    for attack, level in rows:
        pairs = list(corpus.pairs(corpus.attacked(paths, attack, level), attack, level))
        strength = np.mean([data.strength(*pair) for pair in pairs])
        print_row(attack, level, f"{strength:.3f}", flagged(pair[1] for pair in pairs), false_positives)


def treatments(corpus, paths):
    """Each treatment, given to clean images and to their FGM copies at 8/255."""
    rng = np.random.default_rng(0)

    def with_pillow(change):
        return lambda pixels: np.asarray(change(Image.fromarray(pixels)).convert("RGB"))

    pairs = list(corpus.pairs(paths, "fgm-linf", "8-255"))
    print_header("then", "FGM 8/255 flagged", "false positives")
    for name, treat in {
        "saved as JPEG, quality 75": DEFENCES["jpeg"],
        "stored as cores at 40 dB": lambda pixels: codec.decode(codec.encode(pixels)),
        "shrunk to 224": lambda pixels: data.shrunk(pixels, 224),
        "shrunk to 64": lambda pixels: data.shrunk(pixels, 64),
        "sharpened": with_pillow(lambda image: image.filter(ImageFilter.UnsharpMask())),
        "noise, σ = 2": lambda pixels: data.to_pixels(pixels + rng.normal(0, 2, pixels.shape)),
        "noise, σ = 5": lambda pixels: data.to_pixels(pixels + rng.normal(0, 5, pixels.shape)),
    }.items():
        print_row(name, flagged(treat(pair[1]) for pair in pairs), flagged(treat(pair[0]) for pair in pairs))
    grey_attacks = (data.grey_attacked(*pair) for pair in pairs)
    print_row("grey", flagged(grey_attacks), flagged(data.grey(clean) for clean, _ in pairs))


def main():
    parser = data.parser(__doc__)
    parser.add_argument(
        "--treated", action="store_true", help="instead, rates after JPEG, resizing and noise"
    )
    arguments = parser.parse_args()
    corpus = data.corpus_of(arguments)
    held_out = corpus.pngs(fitted=False)
    if arguments.treated:
        treatments(corpus, held_out[:100])
        return
    patches = [("patch", scale) for scale in PATCH_SCALES]
    attacks(corpus, "PNGs", held_out, [*TABLE_6.items(), *patches, *FIXED_RADIUS, *WEAK])
    photo_rows = [("fgm-linf", TABLE_6["fgm-linf"]), *FIXED_RADIUS[:2]]
    attacks(corpus, "JPEG photographs", corpus.jpegs(fitted=False), photo_rows)
    print("\nFalse positives on scikit-image's samples:", flagged(getattr(samples, n)() for n in PHOTOGRAPHS))


if __name__ == "__main__":
    main()
