"""Table 4 and figure 7 of the paper: ResNet-18's accuracy, and the slope, as attacks grow stronger."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.robustness import corpus as data
from benchmarks.robustness.corpus import (
    FEW,
    FIGURE_7,
    PATCH_SCALES,
    TABLE_4,
    TABLE_6,
    print_header,
    print_row,
)
from benchmarks.robustness.victim import accuracy
from corevault.robustness import profile


def draw(curves, path):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    subtle, visible = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    for (attack, points), marker in zip(curves.items(), "osv^DPX<>*", strict=True):
        axes = visible if attack == "patch" else subtle
        axes.plot(*zip(*points, strict=True), marker=marker, fillstyle="none", label=attack, clip_on=False)
    subtle.set(ylabel=f"top-1 accuracy of ResNet-18, {FEW} images", ylim=(0, 1), xlim=(0, None))
    subtle.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    visible.set(title="patch", xlim=(0, None))
    figure.supxlabel("strength (normalized ℓ2 dissimilarity)", size="medium")
    figure.savefig(path, dpi=110)


def main():
    parser = data.parser(__doc__)
    parser.add_argument("--plot", type=Path, help="where to draw figure 7")
    arguments = parser.parse_args()
    corpus = data.corpus_of(arguments)
    paths = corpus.pngs(fitted=False)[:FEW]
    labels = [corpus.labels()[path.name] for path in paths]
    clean = [data.read(path) for path in paths]
    clean_accuracy, clean_slope = accuracy(clean, labels), profile(clean).mean
    print(f"{len(paths)} clean images: accuracy {clean_accuracy:.2f}, slope {clean_slope:.4f}")
    print_header("attack", "strength", "accuracy", "change of slope", "weaker (strength: accuracy)")
    sweeps = {attack: (*FIGURE_7, TABLE_6[attack], TABLE_4[attack]) for attack in TABLE_4}
    curves = {}
    for attack, levels in {**sweeps, "patch": PATCH_SCALES}.items():
        points = curves[attack] = [(0, clean_accuracy)]
        for level in levels:
            attacked = [pixels for _, pixels in corpus.pairs(paths, attack, level)]
            points.append((np.mean([*map(data.strength, clean, attacked)]), accuracy(attacked, labels)))
        weaker = ", ".join(f"{x:.3f}: {y:.2f}" for x, y in points[1:-1])
        change = profile(attacked).mean - clean_slope
        print_row(attack, f"{points[-1][0]:.3f}", f"{points[-1][1]:.2f}", f"{change:+.4f}", weaker)
    if arguments.plot:
        draw(curves, arguments.plot)


if __name__ == "__main__":
    main()
