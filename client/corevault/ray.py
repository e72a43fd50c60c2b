"""Datasets to and from Ray Data, for work on many machines.

Each task opens the vault itself. So connect by URL, unless every node sees the vault's folder, its key and a
PostgreSQL catalog.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from itertools import chain
from typing import Any

from corevault_engine.errors import InvalidArgument, needs_extra

with needs_extra("ray", "corevault.ray"):
    import pyarrow as pa  # type: ignore[import-untyped]
    import ray.data
    from ray.data.block import Block, BlockAccessor, BlockMetadata
    from ray.data.datasource import WriteResult
    from ray.data.extensions import ArrowTensorArray

import numpy as np

from corevault._backend import Backend
from corevault._dataset import Dataset, Mode, Orientation, _item_or_refusal, _warn_of
from corevault._loading.choosing import check_dataset, nothing_selected, select
from corevault._report import PutReport
from corevault_engine import records
from corevault_engine.errors import BadInput
from corevault_engine.images.items import Item, Pixels, Refusal
from corevault_engine.images.pictures import check_view
from corevault_engine.parallel import batches
from corevault_engine.results import ImageInfo
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.settings import DEFAULT_PSNR, PutOptions

__all__ = ["read", "write"]

BLOCK_BYTES, BLOCK_IMAGES = 32 << 20, 4096  # of pixels
WRITE_BYTES = 64 << 20  # of sources for one task, which fill about a pack


def read(
    dataset: Dataset,
    *,
    prefix: str = "",
    mode: Mode = "rgb",
    orientation: Orientation = "upright",
    max_score: float | None = None,
) -> ray.data.Dataset:
    """The images as of now, split by pack, in the columns name, image, label and metadata (JSON text).

    Labels are numbers if they all are, and otherwise text.
    """
    selection = select(dataset, prefix, max_score)
    check_view(mode, orientation)
    plan = dataset._backend.plan(selection)
    if not plan.images:
        raise nothing_selected(selection)
    result: ray.data.Dataset = ray.data.read_datasource(_Source(dataset._backend, plan, mode, orientation))
    return result


def write(
    rows: ray.data.Dataset,
    dataset: Dataset,
    *,
    psnr: float = DEFAULT_PSNR,
    exact: bool = False,
    format: str = "tt",
    overwrite: bool = False,
    screen: bool = False,
) -> PutReport:
    """Store the columns name and image, with label and metadata where there are any.

    An image is an array, a file's bytes, or a path that the node can read. Refusals are as in `put_many`.
    What a retried task had stored already is skipped.
    """
    if not isinstance(rows, ray.data.Dataset):
        raise InvalidArgument(f"`write` takes a Ray dataset and then a vault's, not {type(rows).__name__}.")
    check_dataset(dataset)
    sink = _Sink(dataset, PutOptions(psnr, exact, (), format, overwrite, screen))
    rows.write_datasink(sink)
    _warn_of(sink.report.refused)
    return sink.report


class _Source(ray.data.Datasource):
    def __init__(self, backend: Backend, plan: Plan, mode: Mode, orientation: Orientation) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._plan = plan
        numbered = not any(isinstance(label, str) for label in backend.labels(plan.selection))
        self._read = partial(_blocks, backend, plan.selection, mode, orientation, numbered)
        sample = backend.page(plan.selection, "", 200)
        self._image_bytes = sum(math.prod(info.shape) for info in sample) // len(sample)

    def get_name(self) -> str:
        return "Corevault"

    def estimate_inmemory_data_size(self) -> int:
        return self._plan.images * self._image_bytes

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: object = None
    ) -> list[ray.data.ReadTask]:
        """A task has several packs only where they are small."""
        share = -(-self._plan.images // parallelism)
        tasks = []
        for slices in batches(self._plan.slices(), lambda whole: whole.stop, share, self._plan.images):
            images = sum(whole.stop for whole in slices)
            metadata = BlockMetadata(num_rows=images, size_bytes=images * self._image_bytes, exec_stats=None)
            task = ray.data.ReadTask(
                partial(self._read, slices), metadata, per_task_row_limit=per_task_row_limit
            )
            tasks.append(task)
        return tasks


def _blocks(
    backend: Backend,
    selection: Selection,
    mode: Mode,
    orientation: Orientation,
    numbered: bool,
    slices: list[Slice],
) -> Iterator[Block]:
    decoded = records.decode_stream(backend.stream(selection, slices), mode, orientation)
    for batch in batches(decoded, lambda pair: pair[1].nbytes, BLOCK_BYTES, BLOCK_IMAGES):
        _check_alike(batch)
        infos = [info for info, _ in batch]
        labels = [info.label if numbered or info.label is None else str(info.label) for info in infos]
        yield pa.table(
            {
                "name": [info.name for info in infos],
                "image": ArrowTensorArray.from_numpy([pixels for _, pixels in batch]),
                "label": pa.array(labels, pa.int64() if numbered else pa.string()),
                "metadata": [json.dumps(info.metadata) for info in infos],
            }
        )


def _check_alike(batch: Sequence[tuple[ImageInfo, Pixels]]) -> None:
    """A column has one dtype and one number of axes. Converting would change values in silence."""
    kinds = {(pixels.dtype.name, pixels.ndim): info.name for info, pixels in batch}
    if len(kinds) > 1:
        found = " and ".join(f"{name!r} ({dtype}, {axes} axes)" for (dtype, axes), name in kinds.items())
        raise InvalidArgument(f"{found} cannot share a column. Read with mode='rgb', or choose a prefix.")


class _Sink(ray.data.Datasink[PutReport]):
    def __init__(self, dataset: Dataset, options: PutOptions) -> None:
        self._dataset, self._options, self.report = dataset, options, PutReport()

    def get_name(self) -> str:
        return "Corevault"

    @property
    def min_bytes_per_write(self) -> int:
        return WRITE_BYTES

    def write(self, blocks: Iterable[Block], ctx: object) -> PutReport:
        rows: Iterator[Mapping[str, Any]] = chain.from_iterable(
            BlockAccessor.for_block(block).iter_rows(public_row_format=True) for block in blocks
        )
        return self._dataset._put_all(map(_item, rows), self._options)

    def on_write_complete(self, write_result: WriteResult[PutReport]) -> None:
        self.report = _total(write_result.write_returns)


def _item(row: Mapping[str, Any]) -> Item | Refusal:
    if "name" not in row or "image" not in row:
        raise InvalidArgument(f"The rows need the columns 'name' and 'image', and have {list(row)}.")
    label, metadata = row.get("label"), row.get("metadata")
    if isinstance(label, float | np.floating):  # NumPy and pandas make floats of numbers with gaps
        label = None if math.isnan(label) else int(label) if label.is_integer() else label
    try:
        metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
    except ValueError as error:
        return Refusal(str(row["name"]), BadInput(f"Metadata must be JSON: {error}."))
    return _item_or_refusal((row["name"], row["image"], label, metadata))


def _total(reports: Sequence[PutReport]) -> PutReport:
    total = PutReport()
    for field in fields(PutReport):
        values = [getattr(report, field.name) for report in reports]
        if field.name == "lowest_psnr":
            total.lowest_psnr = min((psnr for psnr in values if psnr is not None), default=None)
        elif field.name == "degraded":
            total.degraded = any(values)
        else:
            setattr(total, field.name, sum(values, getattr(total, field.name)))
    return total
