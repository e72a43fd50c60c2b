"""The attacked classifiers, with their preprocessing inside so that gradients reach a file's pixels."""

import functools

import numpy as np
import torch
from torch.fx.experimental.optimization import fuse
from torchvision.transforms import functional

from corevault_engine.inference.models import load

# Each one's model, and whether it resizes and crops. Those that do not see every pixel, as in the paper.
VICTIMS = {
    "resnet": ("timm/resnet18.a1_in1k", True),
    "native": ("timm/resnet18.a1_in1k", False),
    "inception": ("timm/inception_v3.tv_in1k", False),
}


class Victim(torch.nn.Module):
    """Takes N3HW in [0, 1]."""

    def __init__(self, name, resize):
        super().__init__()
        model = load(name, device="cpu").module
        self.config = model.pretrained_cfg
        self.network = fuse(model).to(memory_format=torch.channels_last).requires_grad_(False)
        self.resize = resize

    def forward(self, batch):
        if self.resize:
            side = self.config["input_size"][-1]
            bicubic = functional.InterpolationMode.BICUBIC
            batch = functional.resize(batch, int(side / self.config["crop_pct"]), bicubic)
            batch = functional.center_crop(batch, side)
        batch = functional.normalize(batch, self.config["mean"], self.config["std"])
        return self.network(batch.contiguous(memory_format=torch.channels_last))


@functools.cache
def victim(name="resnet"):
    torch.set_num_threads(1)
    return Victim(*VICTIMS[name]).eval()


def as_batch(*images):
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32) / 255


def as_levels(batch):
    """The first image of a batch, HW3 in grey levels, not rounded."""
    return batch[0].transpose(1, 2, 0) * 255


@torch.no_grad()
def accuracy(images, labels):
    return np.mean(
        [int(victim()(torch.from_numpy(as_batch(pixels))).argmax()) for pixels in images] == np.array(labels)
    )
