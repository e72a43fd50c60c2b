"""Run a model over a stream of images."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corevault_engine import parallel
from corevault_engine.errors import BadInput, InvalidArgument, needs_extra
from corevault_engine.inference.predictions import BATCH_SIZE, TOP, ClassScore
from corevault_engine.inference.preprocessing import Config, Preprocess

with needs_extra("torch", "Running a model"):
    import torch

BATCH_BYTES = 16 << 20  # of input; a CNN's activations take some tens of times as much


@dataclass(frozen=True)
class Classifier:
    module: torch.nn.Module
    preprocess: Preprocess
    config: Config  # with the keys of timm's `pretrained_cfg`
    classes: Sequence[str] | None
    device: torch.device
    dtype: torch.dtype = torch.float32
    min_batch: int = 1  # an exported program takes only the batch sizes that it was exported for
    max_batch: int | None = None
    # Callers take turns, so that memory holds the activations of one batch.
    _turn: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False, compare=False)

    def classify(
        self, images: Iterable[NDArray[np.uint8]], *, top: int = TOP, batch_size: int = BATCH_SIZE
    ) -> Iterator[list[ClassScore]]:
        """The `top` classes of each HW3 uint8 image, best first, in the images' order.

        The next batch is read, and preprocessed on threads, while the model runs.
        """
        for name, count in {"top": top, "batch_size": batch_size}.items():
            if not isinstance(count, int) or count < 1:
                raise InvalidArgument(f"{name} must be a whole number from 1, not {count!r}.")
        limit = max(self.min_batch, min(batch_size, self.max_batch or batch_size))
        max_bytes = BATCH_BYTES * self.min_batch
        inputs = parallel.ordered_map(self._input, images, size=lambda pixels: getattr(pixels, "nbytes", 0))
        batches = (
            batch
            for _, alike in groupby(inputs, key=lambda tensor: tensor.shape)
            for batch in parallel.batches(alike, lambda tensor: tensor.nbytes, max_bytes, limit)
        )
        ranked = parallel.ordered_map(lambda batch: self._rank(batch, top), batches, threads=1)
        return (predictions for batch in ranked for predictions in batch)

    def _input(self, pixels: NDArray[np.uint8]) -> torch.Tensor:
        array = np.asarray(pixels)
        if array.dtype != np.uint8 or array.shape[2:] != (3,) or array.size == 0:
            raise BadInput(
                f"A model takes height × width × 3 arrays of uint8, not {array.shape} of {array.dtype}. "
                "Read the image with mode='rgb'."
            )
        return self.preprocess(Image.fromarray(array))

    def _rank(self, inputs: list[torch.Tensor], top: int) -> list[list[ClassScore]]:
        padding = inputs[-1:] * (self.min_batch - len(inputs))
        scores = self._scores(torch.stack(inputs + padding))[: len(inputs)]
        best = scores.topk(min(top, scores.shape[1]))
        return [
            [
                ClassScore(index, self.classes[index] if self.classes else str(index), score)
                for index, score in zip(indices, values, strict=True)
            ]
            for indices, values in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]

    def _scores(self, batch: torch.Tensor) -> torch.Tensor:
        try:
            with self._turn, torch.no_grad(), _evaluating(self.module):
                output = self.module(batch.to(self.device, self.dtype))
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            raise InvalidArgument(
                f"The model failed on a batch of the shape {tuple(batch.shape)}: {error}\n"
                "Check that it takes one batch of images, and that its preprocessing gives the size it needs."
            ) from error
        output = getattr(output, "logits", output)
        if not isinstance(output, torch.Tensor) or output.ndim != 2 or len(output) != len(batch):
            found = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            raise InvalidArgument(f"The model must return a row of class scores for each image, not {found}.")
        if self.classes and len(self.classes) != output.shape[1]:
            raise InvalidArgument(
                f"The model scores {output.shape[1]} classes, but {len(self.classes)} have names."
            )
        output = output.float().cpu()
        if output.shape[1] == 1:
            raise InvalidArgument("The model returns one score for an image. It needs one for each class.")
        ends_in_softmax = (output >= 0).all() and ((output.sum(1) - 1).abs() < 4e-3).all()
        scores: torch.Tensor = output if ends_in_softmax else output.softmax(1)
        if scores.isnan().any():
            raise InvalidArgument("The model returned NaN. Check its weights and its preprocessing.")
        return scores


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    """The caller may be in the middle of training this module."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True
