"""A model whose right answers are known, and images for it."""

import json

import numpy as np
import torch
from torch import nn


def brightest_channel():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


def export(path):
    program = torch.export.export(brightest_channel(), (torch.zeros(4, 3, 8, 8),))
    config = {"label_names": ["red", "green", "blue"]}
    torch.export.save(program, path, extra_files={"config.json": json.dumps(config)})
    return path


def put_primaries(dataset, count, prefix=""):
    """Each is labelled with its brightest channel."""
    for start in range(0, count, 25):
        dataset.put_many(
            (f"{prefix}{n}.png", np.full((8 + n, 8, 3), np.roll([200, 20, 0], n), np.uint8), n % 3)
            for n in range(start, min(start + 25, count))
        )
    return dataset
