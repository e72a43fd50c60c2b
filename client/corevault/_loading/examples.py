"""What both loaders share: which images they read, and how a record becomes a training example."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch

from corevault._dataset import Dataset, Orientation, Sample
from corevault._loading import masks as pairing
from corevault._loading import ranks, targets
from corevault._loading.choosing import nothing_selected
from corevault_engine import records
from corevault_engine.errors import InvalidArgument
from corevault_engine.images.items import Label, Pixels
from corevault_engine.images.pictures import check_view
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import ImageInfo, Stored
from corevault_engine.selection import Plan, Selection

Example = tuple[Any, ...]
Transform = Callable[..., Any]
Target = Callable[[Sample], Any]

BATCH_BYTES, BATCH_IMAGES = 2 << 20, 256  # decoded together


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


class View(NamedTuple):
    """The selected images at one snapshot."""

    plan: Plan
    masks: dict[str, str]  # by the image's name


class Examples:
    def __init__(
        self,
        dataset: Dataset,
        transform: Transform | None,
        classes: Sequence[str | int] | None,
        masks: Dataset | str | None,
        target: Target | None,
        orientation: Orientation | None,
    ) -> None:
        for name, function in {"transform": transform, "target": target}.items():
            if function is not None and not callable(function):
                raise InvalidArgument(f"`{name}` is a function, not {function!r}.")
        if classes is not None and (target is not None or masks is not None):
            raise InvalidArgument(
                "`classes` numbers the labels, which `target` or `masks` replace. Give one."
            )
        check_view("rgb", orientation or "upright")
        self.dataset, self._transform, self._target, self._orientation = (
            dataset,
            transform,
            target,
            orientation,
        )
        self._masks = None if masks is None else pairing.mask_dataset(dataset, masks)
        self._numbered = target is None and masks is None
        self._classes_fixed = classes is not None
        self.class_to_idx = {} if classes is None else targets.given_classes(classes)

    def view(self, selection: Selection, purpose: str | None, known: View | None = None) -> View:
        """Checked, so that reading it can fail only for want of stores. Ranks agree on it for a `purpose`."""
        backend = self.dataset._backend
        plan = ranks.agreed_plan(backend, selection, purpose) if purpose else backend.plan(selection)
        if known and known.plan.selection == plan.selection:
            return known
        if not plan.images:
            raise nothing_selected(selection)
        selection = plan.selection
        if self._numbered:
            if not self._classes_fixed:  # a class keeps its number for the loader's life
                whole = Selection(selection.dataset, snapshot=selection.snapshot)
                self.class_to_idx, self._classes_fixed = targets.number_classes(backend.labels(whole)), True
            else:
                targets.check_known(backend.labels(selection), self.class_to_idx)
        if self._masks is None:
            return View(plan, {})
        return View(
            plan, pairing.pair(self.dataset._infos(selection), self._masks, selection, self._orientation)
        )

    def warm_up(self, view: View) -> None:
        """Forked workers then inherit the compiled decoder, instead of each loading it every epoch."""
        backend, selection = self.dataset._backend, view.plan.selection
        if coded := [info for info in backend.page(selection, "", 32) if info.kind == "cores"]:
            records.to_pixels(backend.fetch(selection, [min(coded, key=lambda info: info.size).name]))

    def view_at(self, known: View, snapshot: int) -> View:
        selection = replace(known.plan.selection, snapshot=snapshot)
        return known if selection == known.plan.selection else self.view(selection, None)

    @cached_property
    def classes_digest(self) -> str:
        return digest(self.class_to_idx)

    def class_number(self, label: Label) -> int:
        return self.class_to_idx[str(label)] if label is not None and self._numbered else targets.UNLABELLED

    def make(self, view: View, stream: Iterable[Stored]) -> Iterator[Example]:
        def with_masks(batch: list[Stored]) -> tuple[list[Stored], list[Stored]]:
            if self._masks is None:
                return batch, []
            selection = pairing.mask_selection(self._masks, view.plan.selection)
            return batch, self._masks._backend.fetch(selection, [view.masks[info.name] for info, _ in batch])

        def decode(work: tuple[list[Stored], list[Stored]]) -> Iterable[tuple[Stored, Pixels, Pixels | None]]:
            batch, masks = work
            orientation = self._orientation or "upright"
            indices = records.to_pixels(masks, "index", orientation)
            return zip_longest(batch, records.to_pixels(batch, "rgb", orientation), indices)

        def size(batch: list[Stored]) -> int:
            return sum(map(records.decoded_size, batch))

        groups = batches(stream, records.decoded_size, BATCH_BYTES, BATCH_IMAGES)
        work = map(with_masks, groups) if self._masks is None else ordered_map(with_masks, groups, size=size)
        # A DataLoader's workers already share the cores out.
        in_worker = torch.utils.data.get_worker_info() is not None
        decoded = (
            map(decode, work) if in_worker else ordered_map(decode, work, size=lambda pair: size(pair[0]))
        )
        for stored, pixels, mask in chain.from_iterable(decoded):
            yield self._example(stored.info, pixels, mask)

    def _example(self, info: ImageInfo, pixels: Pixels, mask: Pixels | None) -> Example:
        image = torch.from_numpy(pixels).permute(2, 0, 1)
        extra = (self._target(Sample(info.name, pixels, info.label, info.metadata)),) if self._target else ()
        if mask is None:
            transformed = image if self._transform is None else self._transform(image)
            return transformed, extra[0] if extra else self.class_number(info.label)
        indices = torch.from_numpy(mask if mask.dtype.kind == "f" else mask.astype(np.int64))
        if indices.ndim == 3 and indices.shape[:2] == image.shape[1:]:
            indices = indices.permute(2, 0, 1)
        if self._transform is None:
            return image, indices, *extra
        from torchvision.tv_tensors import Mask  # so that torchvision never blends class numbers

        pair = self._transform(image, Mask(indices))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidArgument("With `masks`, `transform` takes an image and its mask, and returns both.")
        return *pair, *extra
