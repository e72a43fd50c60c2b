"""A classifier on the original files and through a vault: python -m benchmarks.accuracy FOLDER

FOLDER's labels are class numbers, as in a metadata.csv with the columns file_name and label.
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import corevault
from corevault.cli.terminal import show_table
from corevault_engine.images.folders import walk
from corevault_engine.images.items import Item
from corevault_engine.images.names import IMAGE_SUFFIXES, suffix
from corevault_engine.inference import models
from corevault_engine.inference.predictions import Accuracy, Prediction


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="timm/inception_v3.tv_in1k")
    parser.add_argument("--count", type=int, help="only the first so many images")
    parser.add_argument("--psnr", type=float, nargs="+", default=[40.0])
    options = parser.parse_args()
    found = (item for item in walk(options.folder) if isinstance(item, Item))
    items = list(islice((item for item in found if suffix(item.name) in IMAGE_SUFFIXES), options.count))

    originals = (
        np.asarray(ImageOps.exif_transpose(Image.open(item.source)).convert("RGB")) for item in items
    )
    ranked = models.load(options.model).classify(originals)
    before = [Prediction(item.name, item.label, top) for item, top in zip(items, ranked, strict=True)]
    best = {prediction.name: prediction.top[0].index for prediction in before}

    def row(title, size, predictions):
        accuracy = Accuracy()
        for prediction in predictions:
            accuracy.add(prediction)
        same = sum(best[prediction.name] == prediction.top[0].index for prediction in predictions)
        shares = same / len(items), accuracy.top_1, accuracy.top_k
        return title, f"{size / len(items):,.0f}", *("-" if s is None else f"{s:.1%}" for s in shares)

    rows = [row("originals", sum(Path(item.source).stat().st_size for item in items), before)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        corevault.create(Path(scratch, "vault"), privacy="half-open") as vault,
    ):
        for psnr in options.psnr:
            dataset = vault.dataset(f"at-{psnr:g}")
            report = dataset.put_many(((item.name, item.source, item.label) for item in items), psnr=psnr)
            title = f"vault, {psnr:g} dB ({report.cores} as cores)"
            rows.append(row(title, report.record_bytes, list(dataset.classify(options.model))))
    print(f"{options.model} on {len(items)} images")
    show_table(["from", "bytes an image", "same top-1", "top-1", "top-5"], rows)


if __name__ == "__main__":
    main()
