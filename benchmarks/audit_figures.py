"""The paper's figures 5 and 6 for TT, HT, Tucker and CP, and reassembly beside them.

    python -m benchmarks.audit_figures FOLDER [--count 100] [--plot FILE]

Every image is resized to one square, decomposed to one relative error, and quantized to 8 bits.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from corevault.cli.terminal import show_table
from corevault.tensor import cp, ht_svd, quantize_uniform, tt_svd, tucker
from corevault_engine.audit import nmi
from corevault_engine.audit.reassembly import PAPER_TRAIN, Heap, contract, reassemble

NOISE_LEVELS = (0.01, 0.03, 0.1, 0.3)  # its norm, as a share of the core's


# Each gives the cores of an HWC image, in the order of its formula. HT's and Tucker's 3×3 colour
# factor only tints the image, and stays with the core beside it.
def tt_cores(pixels, error):
    rows, hub, columns = tt_svd(pixels.transpose(0, 2, 1), error=error).factors
    return hub, rows[0], columns[..., 0]


def ht_cores(pixels, error):
    network = ht_svd(pixels, tree=((0, 2), 1), error=error)
    rows, columns, colours = network.frames
    return colours @ network.transfers[0, 2], rows, network.transfers[network.tree][..., 0], columns


def tucker_cores(pixels, error):
    core, (rows, columns, colours) = tucker(pixels, error=error)
    return core @ colours.T, rows, columns


def cp_cores(pixels, error):
    rows, columns, colours = cp(pixels, error=error, sweeps=10).factors
    return colours, rows, columns


NETWORKS = {
    "TT": (PAPER_TRAIN, tt_cores),
    "HT": ("acb,ha,bd,wd", ht_cores),
    "Tucker": ("abc,ha,wb", tucker_cores),
    "CP": ("cr,hr,wr", cp_cores),
}


def with_noise(values, norm, random):
    noise = random.uniform(-1, 1, values.shape)
    return values + noise * norm / np.linalg.norm(noise)


def distortions(formula, cores, random):
    """Figure 5: the image's relative change when one core, picked at random, gets noise or is shuffled.

    Then the same for noise of a tenth on only the first, or only the last, vector of the rows' factor.
    """
    image, at = contract(formula, cores), random.integers(len(cores))
    core = cores[at]
    spoiled = [(at, with_noise(core, level * np.linalg.norm(core), random)) for level in NOISE_LEVELS]
    spoiled.append((at, random.permutation(core.ravel()).reshape(core.shape)))
    for vector in (0, -1):
        rows = cores[1].copy()
        rows[:, vector] = with_noise(rows[:, vector], 0.1 * np.linalg.norm(rows[:, vector]), random)
        spoiled.append((1, rows))
    changed = (contract(formula, [*cores[:at], core, *cores[at + 1 :]]) for at, core in spoiled)
    return [np.linalg.norm(other - image) / np.linalg.norm(image) for other in changed]


def information(quantized, random):
    """Figure 6: NMI between the two largest kinds of core, over as many values as the smallest one has."""
    sizes = np.min([[core.codes.size for core in cores] for cores in quantized], axis=0)
    roles = np.argsort(sizes)[-2:]
    sides = [
        np.array([cores[role].codes.ravel()[: sizes[roles[0]]] for cores in quantized]) for role in roles
    ]
    return nmi.compare(*sides, random)


def measure(name, images, error):
    formula, decompose = NETWORKS[name]
    random = np.random.default_rng(0)
    quantized = [list(map(quantize_uniform, decompose(image, error))) for image in images]
    heap = Heap(formula, [[core.to_array().astype(np.float32) for core in cores] for cores in quantized])
    spoiled = np.mean([distortions(formula, cores, random) for cores in heap.images], axis=0)
    return spoiled, information(quantized, random), reassemble(heap, random)[0]


def show(results):
    print("Figure 5: mean relative distortion")
    header = ["network", *(f"noise {level:g}" for level in NOISE_LEVELS), "shuffled", "first", "last"]
    show_table(header, ([name, *(f"{x:.3f}" for x in spoiled)] for name, (spoiled, *_) in results.items()))
    print("\nFigure 6: mean NMI; and the share of images put back together")
    header = ["network", "one image", "two images", "random", "p", "NMI picks", "by shape", "by contraction"]
    rows = (
        [
            name,
            *(f"{np.mean(values):.3f}" for values in (found.neighbours, found.unrelated, found.random)),
            f"{found.linkage.p:.1g}",
            *(f"{x:.0%}" for x in (found.linkage.picked, joined.by_shape, joined.by_contraction)),
        ]
        for name, (_, found, joined) in results.items()
    )
    show_table(header, rows)


def plot(results, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    for at, (name, (spoiled, found, joined)) in enumerate(results.items()):
        levels = [*map(str, NOISE_LEVELS), "shuffled"]
        left.plot(levels, spoiled[: len(levels)], f"{'sox^'[at]}-", label=name, ms=12 - 2 * at, mfc="none")
        series = {"one image": found.neighbours, "two images": found.unrelated, "random": found.random}
        shares = {
            "NMI picks": found.linkage.picked,
            "shapes": joined.by_shape,
            "contraction": joined.by_contraction,
        }
        for shift, colour, (kind, values), (test, share) in zip(
            (-0.26, 0, 0.26), ("#858d96", "#7fb0e0", "#c8500a"), series.items(), shares.items(), strict=True
        ):
            style = {"patch_artist": True, "boxprops": {"facecolor": colour}, "medianprops": {"color": "k"}}
            middle.boxplot(
                values, positions=[at + shift], widths=0.22, showfliers=False, label=kind * (not at), **style
            )
            right.bar_label(
                right.bar(at + shift, 100 * share, 0.24, color=colour, label=test * (not at)),
                fmt="%.0f",
                size=8,
            )
    left.set(title="Figure 5: spoiling one core", xlabel="noise", ylabel="relative distortion", yscale="log")
    middle.set(title="Figure 6: NMI between cores", ylabel="NMI")
    right.set(title="Linking a heap of cores", ylabel="% right", ylim=(0, 128), yticks=range(0, 101, 25))
    for axes in (middle, right):
        axes.set_xticks(range(len(results)), list(results))
    left.legend()
    middle.legend()
    right.legend(ncols=3, loc="upper center", columnspacing=0.7, handlelength=0.8, handletextpad=0.4)
    figure.savefig(file, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--error", type=float, default=0.05)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    files = sorted(
        path for path in options.folder.rglob("*") if path.suffix.lower() in (".png", ".jpg", ".jpeg")
    )
    size = options.side, options.side
    images = [np.asarray(Image.open(file).convert("RGB").resize(size)) for file in files[: options.count]]
    if len(images) < 2:
        parser.error(f"{options.folder} must hold two or more PNG or JPEG files")
    results = {name: measure(name, images, options.error) for name in NETWORKS}
    print(f"{len(images)} images, so chance picks {1 / len(images):.0%}\n")
    show(results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
