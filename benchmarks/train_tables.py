"""Train the codec's tables: python -m benchmarks.train_tables FOLDER OUTPUT.npz [--count N]

FOLDER holds lossless RGB photographs of 256 to 512 pixels a side. The tables are part of the format:
bytes written with one set cannot be read with another.
"""

import argparse
from itertools import combinations, product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize, nnls

from corevault_engine.codec import layout
from corevault_engine.codec.batches import encode_batch, this_thread
from corevault_engine.codec.model import DCT, FAST_GAINS, MEAN_STEPS, build_model

TOTAL = 1 << layout.PROB_BITS
FLOORS = (40, 34, 40, 46, 40, 40, 37, 40, 43, 40, 52)  # dB, in turn
BIT_PRICE = {"small": 0.42, "large": 0.4}  # in steps²
CANDIDATES = 128


def patch_filters(mix):
    """24-tap analysis rows (the mean is relative to the next patch's), and the norms that scale them."""
    differences = np.hstack([np.eye(4)[::-1], -np.eye(4)])
    border = np.kron(np.eye(2), np.eye(8) + differences.T @ mix @ differences)
    norms = np.linalg.norm(np.linalg.inv(border)[:, 4:12] @ DCT.T, axis=0)
    rows = np.pad(norms[:, None] * DCT @ border[4:12], ((0, 0), (0, 8)))
    rows[0, 8:] -= rows[0, :16].copy()
    return rows, norms


def log_magnitudes(mix, windows):
    """A proxy of the rate, and its gradient."""
    rows = patch_filters(mix.reshape(4, 4))[0] / 6
    values = windows @ rows.T
    slope = (2 * values / (1 + values**2)).T @ windows / len(values)
    moved = [patch_filters((mix + 1e-6 * e).reshape(4, 4))[0] / 6 for e in np.eye(16)]
    return np.log1p(values**2).sum() / len(values), np.array(
        [((m - rows) * slope).sum() / 1e-6 for m in moved]
    )


def train_filter(images):
    """Fit the border filter along one axis, with the other transformed by the last fit."""
    rng, mix = np.random.default_rng(0), np.zeros((4, 4))
    for _ in range(2):
        rows, samples = patch_filters(mix)[0], []
        for image in images:
            planes = dct(image.astype(np.float32), norm="ortho", axis=2)
            for view in (planes, planes.swapaxes(0, 1)):
                ys, xs = (8 * rng.integers(0, (size - 28) // 8, 80) + 4 for size in view.shape[:2])
                blocks = np.array([view[y : y + 24, x : x + 24] for y, x in zip(ys, xs, strict=True)])
                samples.append(np.einsum("uy,nyxc->nucx", rows, blocks, optimize=True))
        windows = np.concatenate(samples).reshape(-1, 24)
        mix = minimize(log_magnitudes, mix.ravel(), (windows,), "L-BFGS-B", True, tol=1e-6).x.reshape(4, 4)
    norms = [np.ones(8), patch_filters(mix)[1]]
    gains = np.array([[np.outer(*[FAST_GAINS * n**power] * 2).ravel() for n in norms] for power in (1, -1)])
    gains[:, :, 0] *= [[1 / MEAN_STEPS], [MEAN_STEPS]]
    inverse = (np.linalg.inv(np.eye(4) + 2 * mix) - np.eye(4)) / 2
    return {"filters": np.float32([mix, inverse]), "gains": np.float32(gains)}


def coded_tiles(images, tables, fields, floors=FLOORS):
    """Encode each image as one tile, and take these fields from the workspace."""
    model, work = build_model(tables), this_thread.workspace
    for number, image in enumerate(images):
        encode_batch([image], floors[number % len(floors)], "tt", model)
        tile = {"step": float(work["step"]), "modes": work["modes"].copy()}
        slices, groups = np.nonzero(np.arange(work["padded"] // layout.LANES) < work["group_counts"][:, None])
        coded = np.zeros((192, work["padded"] // layout.LANES), bool)
        coded[slices, work["groups"][slices, groups] // layout.LANES] = True
        tile["coded"] = np.repeat(coded, layout.LANES, 1)[:, : work["patches"]]
        for name in fields:
            rows = 384 if name == "history" else 192
            tile[name] = work[name][: rows * work["pitch"]].reshape(rows, -1)[:, : work["patches"]].copy()
        yield tile


def possible_turns(format):
    """For each core with rotations, every group of pairs of slices that one rotation of it turns."""
    slices = np.arange(192).reshape(3, 8, 8)
    single = slices.reshape(192, 1)
    if format == "tt":
        stages = [(0, slices.reshape(24, 8)), (1, slices[0].T), (1, single)]
    else:
        stages = [(0, slices.swapaxes(0, 1).reshape(8, 24)), (1, slices.transpose(2, 0, 1).reshape(8, 24))]
        stages += [(2, slices.reshape(3, 64).T), (3, single)]
    for stage, rows in stages:
        for first, second in combinations(rows, 2):
            if (
                (first % 64 == 0) == (second % 64 == 0)
            ).all():  # means are coded apart, and mix only with means
                yield stage, np.stack([first, second], 1)


def are_near(first, second):
    return second < 64 and second - first in (1, 2, 8, 16)


def train_candidates(images, tables):
    """The rotations that would save most, judged by the correlations of soft-limited slices."""
    grams = []
    for tile in coded_tiles(images, tables, ["exact"], [40]):
        values = tile["exact"] / tile["step"]
        values[::64] = 0
        limited = values / np.sqrt(8 + values**2)
        grams.append(limited @ limited.T + 0.06 * values.shape[1] * np.eye(192))
    grams, trained = np.stack(grams, 2), {}
    for format in ("tt", "ht"):
        turns, scores = list(possible_turns(format)), []
        for _, pairs in turns:
            a, b = pairs.T
            correlation = grams[a, b].sum(0) ** 2 / (grams[a, a].sum(0) * grams[b, b].sum(0))
            saving = np.maximum(correlation * len(pairs) * values.shape[1] - 10, 0)
            scores.append(np.sqrt(saving).sum() / len(pairs) ** 0.75)  # a group takes longer to try
        # Near frequencies of a whole axis seldom turn in photographs, but they do for other sensors.
        axes = [i for i, (_, pairs) in enumerate(turns) if len(pairs) >= 8 and are_near(*pairs[0])]
        best = sorted({*np.argsort(scores)[-CANDIDATES:], *axes}, key=lambda i: (turns[i][0], -scores[i]))
        trained[f"{format}_stages"] = np.uint8([turns[i][0] for i in best])
        trained[f"{format}_starts"] = np.uint16(np.cumsum([0] + [len(turns[i][1]) for i in best]))
        trained[f"{format}_pairs"] = np.uint8(np.concatenate([turns[i][1] for i in best]))
    return trained


def fit_weights(x, y):
    """Non-negative linear prediction of geometric magnitudes, by reweighted least squares."""
    mean = np.full(len(y), y.mean() + 0.01, np.float32)
    for _ in range(4):
        weighted = x / (mean * (2 + mean) + 0.02)
        root = np.linalg.cholesky(np.float64(weighted @ x.T) + np.eye(len(x)))
        weights = nnls(root.T, np.linalg.solve(root, weighted @ y))[0]
        mean = np.float32(weights) @ x
    return weights


def train_contexts(images, tables, size):
    """Each slice's parents and their weights."""
    tiles = list(coded_tiles(images, tables, ["history"]))
    history = np.hstack([tile["history"] for tile in tiles])
    live = np.hstack(
        [np.repeat(t["modes"][:, None] != layout.DROPPED, t["history"].shape[1], 1) for t in tiles]
    )
    parents, weights = (
        np.zeros((192, layout.PARENTS), np.uint16),
        np.zeros((192, layout.PARENTS + 1), np.uint16),
    )
    place = np.array(np.unravel_index(np.arange(192), (3, 8, 8))).T
    for s in range(192):
        distance = np.hypot(*(place[:s, 1:] - place[s, 1:]).T) + (place[:s, 0] != place[s, 0])
        rows = (2 * np.argsort(distance, kind="stable")[:24, None] + [0, 1]).ravel()
        columns = np.flatnonzero(live[s] if live[s].sum() > 500 else live[0])
        data = history[[*rows, 2 * s]][:, columns[:: len(columns) // 60000 + 1]].astype(np.float32)
        x, y = np.vstack([data[:-1], np.ones_like(data[0])]), data[-1] * (1 if s % 64 else MEAN_STEPS)
        fitted = fit_weights(x, y)
        for count in (layout.PARENTS + 6, layout.PARENTS):  # prune the weakest in two rounds
            keep = np.argsort(-(fitted * (x / (0.5 + np.float32(fitted) @ x)).mean(1))[:-1])[:count]
            rows, x = rows[keep], x[[*keep, -1]]
            fitted = fit_weights(x, y)
        fitted = np.rint(fitted * layout.SCALE)
        parents[s, : len(rows)], weights[s, -1] = rows, max(fitted[-1], 1)
        weights[s, : len(rows)] = np.minimum(fitted[:-1], np.where(rows % 2, 257, 516))  # no product wraps
    return {f"{size}_parents": parents, f"{size}_weights": weights}


def to_frequencies(counts):
    """Counts by symbol byte to rANS frequencies. A symbol too rare for a slot takes the escape."""
    share = counts / counts.sum() * TOTAL
    rare = share < 0.1
    rare[layout.ESCAPE] = False
    share[layout.ESCAPE] += share[rare].sum()
    frequencies = np.where(rare, 0, np.maximum(np.rint(share), 1))
    while excess := np.sign(frequencies.sum() - TOTAL):
        loss = share * np.log(np.maximum(frequencies, 1) / np.maximum(frequencies - excess, 1e-9))
        frequencies[np.argmin(np.where(frequencies > max(excess, 0), loss, np.inf))] -= excess
    return frequencies


def trellis_costs(frequencies, bit_price):
    """The table that trellis.py describes, in 24ths of a step²."""
    bits = -np.log2(np.maximum(frequencies[: 2 * layout.LEVELS], 0.02) / TOTAL).reshape(-1, 2, 256)
    x = (np.arange(layout.CELLS) + 0.5) / 16
    lowest, costs, zeros = x.astype(int) - 1, [], []
    for odd, parity in product((0, 1), (0, 1)):
        value = np.maximum(lowest + ((2 * parity ^ 3 * odd) - lowest) % 4, 0)
        nearest = (x - value) ** 2 + bit_price * bits[:, odd, (value + 1) // 2]
        zero = np.where((x < 4) & (parity == 0), x**2 + bit_price * bits[:, odd, :1], np.inf)
        costs.append(np.minimum(nearest, zero))
        zeros.append(zero < nearest)
    packed = np.minimum(np.rint(24 * (costs - np.min(costs, 0))), 127) + 128 * np.array(zeros)
    packed = np.concatenate(
        [packed, np.broadcast_to([[[128]], [[127]], [[128]], [[127]]], (4, 1, len(x)))], 1
    )
    return np.uint32(np.tensordot(256 ** np.arange(4), packed, 1))


def coder_from_counts(counts, size):
    signed = np.arange(256).astype(np.int8).astype(int)
    for table, row in enumerate(counts[: layout.MODE_TABLES]):
        level, odd = divmod(table, 2) if table < layout.MEAN_TABLES else (table - layout.MEAN_TABLES, 0)
        prior = (1 + 2 ** (6 - level / 3)) ** -np.maximum(2 * abs(signed) - odd, 0)  # for thinly seen levels
        row[:] = (row + row[-signed]) / 2 + 50 * prior / prior.sum()
        for tail in (row[10:128], row[129:-9]):
            tail[:] = gaussian_filter1d(tail, 1.5)
    counts[layout.MODE_TABLES :, [0, layout.DROPPED]] += 10
    frequencies = np.uint16([to_frequencies(row) for row in counts])
    frequencies[[2 * layout.PADDING, 2 * layout.PADDING + 1, layout.MEAN_TABLES + layout.PADDING]] = TOTAL * (
        signed == 0
    )
    return {f"{size}_frequencies": frequencies, f"{size}_costs": trellis_costs(frequencies, BIT_PRICE[size])}


def train_frequencies(images, tables, size):
    counts = np.zeros(layout.TABLES * 256)
    for tile in coded_tiles(images, tables, ["symbols", "tables"]):
        dropped = tile["modes"] == layout.DROPPED
        around = np.pad(dropped.reshape(3, 8, 8), ((1, 0),) * 3).astype(int)
        neighbours = (around[:-1, 1:, 1:] + around[1:, :-1, 1:] + around[1:, 1:, :-1]).ravel()
        mode_tables = layout.MODE_TABLES + 4 * (np.arange(192) >= 64) + neighbours
        for table, values in (
            (tile["tables"][tile["coded"]], tile["symbols"][tile["coded"]]),
            (mode_tables, tile["modes"]),
        ):
            symbols = np.where(abs(values) > 127, layout.ESCAPE, values) & 255
            counts += np.bincount((table.astype(int) * 256 + symbols).ravel(), minlength=len(counts))
    return coder_from_counts(counts.reshape(-1, 256), size)


def train_errors(images, tables):
    """The mean squared error that the quantizer leaves in each bin of magnitudes, in steps²."""
    sums, counts = np.zeros(2 * layout.BINS), np.zeros(2 * layout.BINS)
    for tile in coded_tiles(images, tables, ["exact", "core"]):
        values = tile["exact"] / tile["step"]
        bins = np.clip(4 * np.log2(abs(values) + 1e-9) + layout.BINS, 0, layout.BINS + 12).astype(int).ravel()
        sums += np.bincount(bins, ((values - tile["core"]) ** 2).ravel(), len(sums))
        counts += np.bincount(bins, minlength=len(sums))
    errors = sums / np.maximum(counts, 1)
    errors[layout.BINS + 12 :] = errors[layout.BINS + 12]
    return {"errors": np.float32(errors * 1.03)}  # the post-filter and the rounding of pixels add a little


def untrained():
    """Constant contexts, geometric frequencies and no rotations."""
    tables = {"errors": np.minimum(2 ** ((np.arange(2 * layout.BINS) - layout.BINS) / 2), 0.5)}
    for size in BIT_PRICE:
        tables[f"{size}_parents"] = np.zeros((192, layout.PARENTS), np.uint16)
        tables[f"{size}_weights"] = np.tile(np.uint16([0] * layout.PARENTS + [400]), (192, 1))
        tables |= coder_from_counts(np.zeros((layout.TABLES, 256)), size)
    for format in ("tt", "ht"):
        tables |= {f"{format}_starts": np.zeros(1), f"{format}_pairs": np.zeros((0, 2))}
    return tables


def thumbnails(images):
    """Small images of whole photographs and of their parts."""
    made = []
    for image in map(Image.fromarray, images):
        w, h = image.size
        boxes = [
            (0, 0, w, h),
            *((x, y, x + w // 2, y + h // 2) for x, y in product((0, w // 2), (0, h // 2))),
        ]
        for box, side, kind in zip(
            boxes * 2, (32, 32, 32, 64, 28, 64, 32, 48, 32, 32), (1, 2) * 5, strict=True
        ):
            made.append(np.asarray(image.resize((side, side), Image.Resampling(kind), box)))
    return made


def steps(images):
    """Each gives new tables from those so far. Quantization depends on them all, so they alternate."""
    yield lambda tables: untrained() | train_filter(images)
    yield lambda tables: train_candidates(images, tables)
    for size, sized in (("large", images), ("small", thumbnails(images))):
        for train in (train_contexts, *[train_frequencies] * 5) * 2:
            yield lambda tables, train=train, size=size, sized=sized: train(sized, tables, size)
    yield lambda tables: train_errors(images, tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, help="use only the first images, by name")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.png"))[: arguments.count]
    tables = {}
    for step in steps([np.asarray(Image.open(path).convert("RGB")) for path in paths]):
        tables |= step(tables)
    np.savez_compressed(arguments.output, **tables)


if __name__ == "__main__":
    main()
