"""Classify a dataset on all the nodes of a Ray cluster, and write the results as Parquet.

python examples/ray_inference.py DATASET DEST --vault URL
"""

import argparse
from pathlib import Path

import ray
import timm
import torch
from PIL import Image

import corevault
import corevault.ray


class Classify:
    """Each actor loads the model once."""

    def __init__(self, name):
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = timm.create_model(name, pretrained=True).eval().to(self.device)
        self.preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))

    @torch.inference_mode()
    def __call__(self, batch):
        inputs = torch.stack([self.preprocess(Image.fromarray(pixels)) for pixels in batch["image"]])
        scores, classes = self.model(inputs.to(self.device)).softmax(1).cpu().max(1)
        return {"name": batch["name"], "class": classes.numpy(), "score": scores.numpy()}


def predictions(dataset, model, actors=1, gpus=0):
    return corevault.ray.read(dataset).map_batches(
        Classify,
        fn_constructor_args=[model],
        batch_size=32,
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_gpus=gpus,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("dest", help="a folder that every node sees, or s3://bucket/prefix")
    parser.add_argument("--vault", required=True)
    parser.add_argument("--model", default="resnet18.a1_in1k", help="a timm name, or local-dir:FOLDER")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    options = parser.parse_args()
    with corevault.connect(options.vault) as vault:
        rows = predictions(vault.dataset(options.dataset), options.model, options.actors, options.gpus)
        # A worker would take a relative path from its own working folder.
        rows.write_parquet(options.dest if "://" in options.dest else str(Path(options.dest).resolve()))


if __name__ == "__main__":
    main()
