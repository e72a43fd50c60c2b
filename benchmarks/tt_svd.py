"""Our TT-SVD beside TensorLy's, at the same ranks: python -m benchmarks.tt_svd FOLDER"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image
from tensorly.decomposition import tensor_train

from corevault.cli.terminal import show_table
from corevault.tensor import tt_svd


def timed(decompose, tensor, ranks):
    start = time.perf_counter()
    train = decompose(tensor, ranks)
    seconds = time.perf_counter() - start
    return seconds, np.linalg.norm(train.to_tensor() - tensor) / np.linalg.norm(tensor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=30)
    options = parser.parse_args()
    paths = [
        path for path in sorted(options.folder.rglob("*")) if path.suffix.lower() in {".png", ".jpg", ".jpeg"}
    ]
    images = (Image.open(path).convert("RGB") for path in paths[: options.count])
    tensors = [
        np.ascontiguousarray(np.swapaxes(image, 1, 2), float) for image in images
    ]  # rows, channels, columns

    rows = []
    for share in (0.1, 0.25, 0.5):
        runs = []
        for tensor in tensors:
            ranks = tt_svd(tensor, size=int(share * tensor.size)).rank
            ours = timed(lambda tensor, ranks: tt_svd(tensor, ranks=ranks), tensor, ranks)
            runs.append([ours, timed(tensor_train, tensor, list(ranks))])
        (our_time, our_error), (their_time, their_error) = np.mean(runs, axis=0)
        times = f"{our_time * 1e3:.1f}", f"{their_time * 1e3:.1f}", f"{their_time / our_time:.2f}×"
        rows.append([share, *times, f"{our_error:.8f}", f"{their_error:.8f}"])
    show_table(["size / raw", "ours, ms", "TensorLy, ms", "speed-up", "our error", "TensorLy's error"], rows)


if __name__ == "__main__":
    main()
