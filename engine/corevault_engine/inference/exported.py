"""Models saved by `torch.export.save`."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

from corevault_engine.errors import BadInput, NotFound, needs_extra
from corevault_engine.inference.preprocessing import Config

with needs_extra("torch", "Running a model"):
    import torch
    from torch.export.passes import move_to_device_pass

CONFIG_NAME = "config.json"


@dataclass(frozen=True)
class Exported:
    module: torch.nn.Module
    config: Config
    dtype: torch.dtype
    min_batch: int
    max_batch: int | None


def read(path: Path, device: torch.device) -> Exported:
    """The input's size comes from the program, and the rest of its config from the extra file config.json."""
    if not path.is_file():
        raise NotFound(f"There is no model file at {path}. Check the path.")
    extra_files = {CONFIG_NAME: ""}
    try:
        _check_archive(path)
        with path.open("rb") as file:
            program = torch.export.load(file, extra_files=extra_files)
        config = dict(json.loads(extra_files[CONFIG_NAME] or "{}"))
    except Exception as error:  # torch raises a dozen kinds
        raise BadInput(
            f"{path} cannot be loaded as a torch.export file: {error}\n"
            "Save the model with torch.export.save(torch.export.export(model.eval(), (batch,)), 'model.pt2')."
        ) from error

    names = program.graph_signature.user_inputs
    inputs = [node.meta.get("val") for node in program.graph.nodes if node.name in names]
    example = inputs[0] if len(inputs) == 1 else None
    if not isinstance(example, torch.Tensor) or example.ndim != 4 or not example.is_floating_point():
        raise BadInput(f"{path} must take one batch of floats, as images × channels × height × width.")
    if any(_trains(node) for node in program.graph.nodes):
        raise BadInput(f"{path} was exported in training mode. Call model.eval(), and export it again.")
    batch, channels, height, width = (side if isinstance(side, int) else None for side in example.shape)
    if "input_size" not in config or None not in (height, width):
        config["input_size"] = (channels or 3, height, width)
    fewest, most = batch, batch
    if batch is None:
        bounds = program.range_constraints[example.shape[0].node.expr]
        fewest, most = int(bounds.lower), int(bounds.upper) if bounds.upper.is_Integer else None
    module = move_to_device_pass(program, device).module()
    return Exported(module, config, example.dtype, fewest or 1, most)


def _check_archive(path: Path) -> None:
    """Given any other file, torch logs a traceback before it fails."""
    with zipfile.ZipFile(path) as archive:
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise ValueError("it was written by torch.save or torch.jit.save")


def _trains(node: torch.fx.Node) -> bool:
    """Dropout, or a batch norm that would mix the statistics of a batch's images."""
    if node.target is torch.ops.aten.batch_norm.default:
        return node.args[3] is not None and bool(node.args[5])
    return node.target is torch.ops.aten.dropout.default and bool(node.args[1] and node.args[2])
