"""From pixels to a model's input, described by the keys of timm's `pretrained_cfg`."""

from collections.abc import Callable, Mapping
from typing import Any

from PIL import Image

from corevault_engine.errors import needs_extra

with needs_extra("torch", "Running a model"):
    import torch
    from timm.data.transforms_factory import create_transform
    from torchvision.transforms import Compose, Normalize, ToTensor

Config = Mapping[str, Any]
Preprocess = Callable[[Image.Image], torch.Tensor]

MAX_ASPECT = 16


def preprocessor(config: Config) -> Preprocess:
    """timm's evaluation transform. What `config` leaves out is not done: no resizing, crop or normalizing."""
    channels, *size = config.get("input_size", (3, None, None))
    mean, std = config.get("mean", (0.0,)), config.get("std", (1.0,))
    crop_mode = config.get("crop_mode") or "center"
    resizes = None not in size
    transform: Preprocess = Compose([ToTensor(), Normalize(mean, std)])
    if resizes:
        transform = create_transform(
            input_size=(channels, *size),
            interpolation=config.get("interpolation", "bicubic"),
            mean=mean,
            std=std,
            crop_pct=config.get("crop_pct", 1.0),
            crop_mode=crop_mode,
        )

    def preprocess(image: Image.Image) -> torch.Tensor:
        if resizes and crop_mode == "center":
            image = _without_far_ends(image)
        return transform(image.convert("L") if channels == 1 else image)

    return preprocess


def _without_far_ends(image: Image.Image) -> Image.Image:
    """The centre crop drops them anyway, but only after scaling a thin strip up to gigabytes."""
    left, top = (max(0, side - MAX_ASPECT * min(image.size)) // 2 for side in image.size)
    return image.crop((left, top, image.width - left, image.height - top)) if left or top else image
