"""Load a model, with the preprocessing that it was trained with and the names of its classes."""

import copy
import difflib
from collections.abc import Sequence
from pathlib import Path

from corevault_engine.errors import BadInput, InvalidArgument, NotFound, Unavailable, needs_extra
from corevault_engine.inference import exported
from corevault_engine.inference.classifier import Classifier
from corevault_engine.inference.preprocessing import Config, Preprocess, preprocessor

with needs_extra("torch", "Running a model"):
    import huggingface_hub.constants
    import timm
    import torch
    from huggingface_hub.errors import RepositoryNotFoundError
    from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
    from torchvision.models import Inception3

FILE_SUFFIXES = (".pt2", ".pt", ".pth", ".onnx", ".safetensors", ".ckpt")
HUB_PREFIX = "hf-hub:"


def load(
    model: str | Path | torch.nn.Module,
    *,
    preprocess: Preprocess | None = None,
    classes: Sequence[str] | None = None,
    device: str | torch.device | None = None,
) -> Classifier:
    """`model` is a timm name, `hf-hub:OWNER/NAME`, a timm model's folder, a `torch.export` file or a module.

    `preprocess` (from a PIL image to a CHW tensor) and `classes` replace what the model says of itself.
    A model that says nothing gets RGB from 0 to 1, at each image's own size. `device` defaults to the GPU.
    """
    if not isinstance(model, str | Path | torch.nn.Module):
        raise InvalidArgument(f"A model is a name, a path or a torch.nn.Module, not {type(model).__name__}.")
    place = _device(device)
    min_batch, max_batch = 1, None
    if isinstance(model, torch.nn.Module):
        weight = next(model.parameters(), None)
        if device is None and weight is not None and weight.device.type != "cpu":
            place = weight.device
        # The caller's module stays where it is.
        module = model if weight is not None and weight.device == place else copy.deepcopy(model).to(place)
        config, dtype = _config(module), _dtype(module)
    elif _names_file(model):
        program = exported.read(Path(model), place)
        module, config, dtype = program.module, program.config, program.dtype
        min_batch, max_batch = program.min_batch, program.max_batch
    else:
        module = _pretrained(str(model)).eval().to(place)
        config, dtype = _config(module), _dtype(module)
    names = _class_names(config) if classes is None else [str(name) for name in classes]
    preprocess = preprocess or preprocessor(config)
    return Classifier(module, preprocess, config, names, place, dtype, min_batch, max_batch)


def _device(device: str | torch.device | None) -> torch.device:
    if device is None:
        device = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InvalidArgument(f"The device {device!r} cannot be used: {error}") from error


def _dtype(module: torch.nn.Module) -> torch.dtype:
    return next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)


def _names_file(model: str | Path) -> bool:
    path = Path(model)
    if str(model).startswith(HUB_PREFIX) or path.is_dir():
        return False
    return isinstance(model, Path) or path.suffix in FILE_SUFFIXES or path.is_file()


def _pretrained(name: str) -> torch.nn.Module:
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    source = name.removeprefix("timm/")
    if (Path(name) / exported.CONFIG_NAME).is_file():
        source = f"local-dir:{name}"
    elif not name.startswith(HUB_PREFIX):
        _check_known(source)
    try:
        module: torch.nn.Module = timm.create_model(source, pretrained=True)
    except RepositoryNotFoundError as error:
        raise NotFound(
            f"The model hub does not offer {name}. Check the name, or log in to the hub."
        ) from error
    except Exception as error:  # timm, the hub's client and safetensors each raise their own
        if source.startswith("local-dir:"):
            raise BadInput(f"{name} cannot be loaded as a timm model's folder: {error}") from error
        raise Unavailable(
            f"{name} could not be fetched from the model hub: {error}\n"
            "Check the connection, or give the path of a downloaded copy."
        ) from error
    return module


def _check_known(name: str) -> None:
    known = timm.list_pretrained()
    if name in known or name in {tagged.partition(".")[0] for tagged in known}:
        return
    close = difflib.get_close_matches(name, known, n=3)
    raise NotFound(
        f"{name!r} is neither a pretrained timm model nor a model's file or folder. "
        + (f"Did you mean {' or '.join(close)}?" if close else "Try timm/resnet18.a1_in1k, or a .pt2 file.")
    )


def _config(module: torch.nn.Module) -> Config:
    if config := getattr(module, "pretrained_cfg", None):
        # The head may have been replaced since the config was written.
        return {**config, "num_classes": getattr(module, "num_classes", config.get("num_classes"))}
    if type(module).__module__.startswith("torchvision.models."):
        side = getattr(module, "image_size", 299 if isinstance(module, Inception3) else 224)
        return {
            "input_size": (3, side, side),
            "crop_pct": 0.875,
            "interpolation": "bilinear",
            "mean": IMAGENET_DEFAULT_MEAN,
            "std": IMAGENET_DEFAULT_STD,
        }
    return {}


def _class_names(config: Config) -> list[str] | None:
    names = config.get("label_names")
    if names and len(names) == config.get("num_classes", len(names)):
        if isinstance(names, dict):
            return [str(names.get(str(index), index)) for index in range(len(names))]
        return [str(name) for name in names]
    if subset := infer_imagenet_subset(dict(config)):
        return [description.partition(",")[0] for description in ImageNetInfo(subset).label_descriptions()]
    return None
