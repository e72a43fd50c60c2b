"""Datasets for PyTorch's DataLoader. Decoded images are kept in memory only."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from corevault_engine.errors import Conflict, InvalidArgument, needs_extra

with needs_extra("torch", "A PyTorch loader"):
    import torch

import numpy as np

from corevault._dataset import PAGE, Dataset, Orientation
from corevault._loading import order, ranks
from corevault._loading.choosing import select, whole_number
from corevault._loading.examples import Example, Examples, Target, Transform, View, digest
from corevault._loading.targets import UNLABELLED
from corevault_engine.results import Stored

__all__ = ["UNLABELLED", "Indexed", "Stream"]

_EPOCH, _SNAPSHOT, _IN_WORKERS = range(3)


class _Loader:
    _examples: Examples
    _view: View

    @property
    def class_to_idx(self) -> dict[str, int]:
        return dict(self._examples.class_to_idx)

    @property
    def classes(self) -> list[str]:
        """In the order of their numbers."""
        return list(self._examples.class_to_idx)

    @property
    def snapshot(self) -> int:
        """Give it to another loader to read the dataset as this one does."""
        snapshot = self._view.plan.selection.snapshot
        assert snapshot is not None
        return snapshot


class Stream(_Loader, torch.utils.data.IterableDataset[Example]):
    """Each image once an epoch, across workers and DDP ranks, as (CHW uint8 tensor, target).

    The target is the label's class number, or `target(sample)`, or the mask from the dataset `masks`; with
    masks, `transform` takes and returns both. Every rank gets the same count: the remainder is padded with
    repeats, or left out with `drop_last`. `batch_size`, the DataLoader's, makes that loader's `len` exact.
    Each worker mixes about `buffer_bytes` of coded records.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        shuffle: bool = True,
        seed: int = 0,
        transform: Transform | None = None,
        prefix: str = "",
        classes: Sequence[str | int] | None = None,
        masks: Dataset | str | None = None,
        target: Target | None = None,
        orientation: Orientation | None = None,
        max_score: float | None = None,
        snapshot: int | None = None,
        drop_last: bool = False,
        batch_size: int = 1,
        buffer_bytes: int = 128 << 20,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._selection = select(dataset, prefix, max_score, snapshot)
        self._shuffle, self._drop_last = bool(shuffle), bool(drop_last)
        self._seed = whole_number("seed", seed)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._buffer_bytes = whole_number("buffer_bytes", buffer_bytes, 1)
        self._given_ranks = _checked_ranks(rank, world_size)
        self._inherited_ranks = 0, 1
        self._examples = Examples(dataset, transform, classes, masks, target, orientation)
        self._view = self._examples.view(self._selection, self._purpose("start"))
        self._examples.warm_up(self._view)
        # In shared memory, so that `set_epoch` reaches persistent workers.
        self._shared = torch.tensor([0, self.snapshot, 0]).share_memory_()  # type: ignore[no-untyped-call]
        self._progress: dict[str, Any] | None = None
        self._resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, for a new order and a new snapshot."""
        epoch = whole_number("epoch", epoch)
        self._view = self._examples.view(self._selection, self._purpose(f"epoch {epoch}"), self._view)
        self._shared[_EPOCH], self._shared[_SNAPSHOT] = epoch, self.snapshot
        if not self._resuming:
            self._progress = None

    def __len__(self) -> int:
        """How many images this rank gets in an epoch."""
        return order.images_per_rank(self._view.plan.images, self._ranks()[1], self._drop_last)

    def __iter__(self) -> Iterator[Example]:
        self._shared[_IN_WORKERS] = torch.utils.data.get_worker_info() is not None
        fresh, saved = self._start(), self._progress if self._resuming else None
        self._resuming = False
        self._progress = fresh
        if saved and saved["epoch"] >= fresh["epoch"]:
            _check_resumable(saved, fresh)
            self._progress = saved
        return self._read(self._progress)

    def state_dict(self) -> dict[str, Any]:
        """How far this process has read. torchdata's StatefulDataLoader collects it from each worker."""
        if self._shared[_IN_WORKERS] and not torch.utils.data.get_worker_info():
            raise InvalidArgument(
                "Only the DataLoader's workers know how far they have read. "
                "Use torchdata's StatefulDataLoader, and save its state_dict."
            )
        return dict(self._progress or self._start())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass finishes the saved epoch, on its snapshot, unless `set_epoch` has moved past it."""
        if not isinstance(state, Mapping) or state.keys() != self._start().keys():
            raise InvalidArgument("That is not the state of a Stream. Pass what its state_dict returned.")
        self._progress, self._resuming = dict(state), True

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker has no process group to ask."""
        return {**vars(self), "_inherited_ranks": self._ranks()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._shared.share_memory_()

    def _ranks(self) -> tuple[int, int]:
        return self._given_ranks or ranks.current() or self._inherited_ranks

    def _purpose(self, occasion: str) -> str | None:
        return f"stream/{occasion}" if self._ranks()[1] > 1 else None

    def _reader(self) -> order.Reader:
        worker = torch.utils.data.get_worker_info()
        return order.Reader(*self._ranks(), *((worker.id, worker.num_workers) if worker else (0, 1)))

    def _start(self) -> dict[str, Any]:
        return {
            "epoch": int(self._shared[_EPOCH]),
            "snapshot": int(self._shared[_SNAPSHOT]),
            "seen": 0,
            "dataset": self._selection.dataset,
            "prefix": self._selection.prefix,
            "max_score": self._selection.max_score,
            "classes": self._examples.classes_digest,
            "shuffle": self._shuffle,
            "seed": self._seed,
            "drop_last": self._drop_last,
            "batch_size": self._batch_size,
            "buffer_bytes": self._buffer_bytes,
            **self._reader()._asdict(),
        }

    def _read(self, progress: dict[str, Any]) -> Iterator[Example]:
        view, reader = self._examples.view_at(self._view, progress["snapshot"]), self._reader()
        if torch.utils.data.get_worker_info():
            self._view = view
        plan = view.plan
        places = order.share(plan.images, reader, self._drop_last, self._batch_size)
        if self._shuffle:
            seeds = self._seed, progress["epoch"]
            epoch = order.shuffled(plan.parts, reader.ranks * reader.workers, np.random.default_rng(seeds))
            slices = order.cut(epoch, places)
            mixed = order.mixing(slices, self._buffer_bytes, np.random.default_rng([*seeds, *reader]))
        else:
            slices, mixed = order.cut(order.in_storage_order(plan.parts), places), np.arange(len(places))
        read = partial(self._examples.dataset._backend.stream, plan.selection)
        for example in self._examples.make(view, order.deliver(slices, mixed[progress["seen"] :], read)):
            progress["seen"] += 1
            yield example


class Indexed(_Loader, torch.utils.data.Dataset[Example]):
    """The images in the order of their names, for any sampler. The options are those of `Stream`.

    It keeps one snapshot for life. Each image costs a request to k stores, so `Stream` is faster.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        transform: Transform | None = None,
        prefix: str = "",
        classes: Sequence[str | int] | None = None,
        masks: Dataset | str | None = None,
        target: Target | None = None,
        orientation: Orientation | None = None,
        max_score: float | None = None,
        snapshot: int | None = None,
    ) -> None:
        selection = select(dataset, prefix, max_score, snapshot)
        self._examples = Examples(dataset, transform, classes, masks, target, orientation)
        self._view = self._examples.view(selection, "indexed")
        self._examples.warm_up(self._view)
        self.names: list[str] = []
        self.targets: list[int] = []  # class numbers, for weighted samplers
        for info in dataset._infos(self._view.plan.selection):
            self.names.append(info.name)
            self.targets.append(self._examples.class_number(info.label))
        self._digest = digest(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Example:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Example]:
        """The DataLoader calls this, so that a batch is fetched at once."""
        names, backend = [self.names[index] for index in indices], self._examples.dataset._backend
        stored: list[Stored] = []
        for start in range(0, len(names), PAGE):
            stored += backend.fetch(self._view.plan.selection, names[start : start + PAGE])
        return list(self._examples.make(self._view, stored))

    def state_dict(self) -> dict[str, Any]:
        return {"snapshot": self.snapshot, "names": self._digest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The sampler holds the position. This checks that its indices still mean the same images."""
        if state.get("names") != self._digest:
            raise Conflict(
                "The dataset's images have changed since this state was saved. "
                f"Give snapshot={state.get('snapshot')} to finish that epoch, or start a new one."
            )


def _checked_ranks(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise InvalidArgument("Give both `rank` and `world_size`, or neither.")
    rank = whole_number("rank", rank)
    return rank, whole_number("world_size", world_size, rank + 1)


def _check_resumable(saved: Mapping[str, Any], fresh: Mapping[str, Any]) -> None:
    for key, value in fresh.items():
        if key not in ("epoch", "snapshot", "seen") and saved[key] != value:
            raise InvalidArgument(
                f"The state was saved with {key}={saved[key]!r}, and this loader has {value!r}. Resume with "
                "the same settings, each rank from its own state; or start the epoch again without a state."
            )
