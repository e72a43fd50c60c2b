"""A named set of images in a vault."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from corevault._export import GetReport, export
from corevault._report import PutReport
from corevault_engine.descriptions import clean_label, clean_metadata
from corevault_engine.errors import BadInput, Error, InvalidArgument, NotFound
from corevault_engine.garbage import rare_collections
from corevault_engine.images.items import Item, Label, Notice, Refusal
from corevault_engine.images.names import clean_name, clean_prefix
from corevault_engine.inference.predictions import BATCH_SIZE, TOP, Prediction
from corevault_engine.results import ImageInfo, Stored, WriteResult
from corevault_engine.selection import Selection
from corevault_engine.settings import DEFAULT_PSNR, PutOptions, clean_dataset

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from corevault._backend import Backend
    from corevault._classify import Model
    from corevault_engine.images.items import Source
    from corevault_engine.inference.preprocessing import Preprocess

Mode = Literal["rgb", "index"] | None
Orientation = Literal["upright", "stored"]

PAGE = 1000


class Sample(NamedTuple):
    name: str
    pixels: NDArray[Any]
    label: Label
    metadata: Mapping[str, Any]


class Dataset:
    """Get one from `Vault.dataset`. It exists from its first image until its last is deleted."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend = backend
        self.name = clean_dataset(name)

    def __repr__(self) -> str:
        return f"<corevault.Dataset {self.name!r} in {self._backend.location}>"

    def put(
        self,
        name: str,
        source: Source,
        label: Label = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        psnr: float = DEFAULT_PSNR,
        exact: bool = False,
        format: str = "tt",
        overwrite: bool = False,
        screen: bool = False,
    ) -> WriteResult:
        """Store a path, a file's bytes, an array or a PIL image. It is durable when this returns."""
        options = PutOptions(psnr, exact, (), format, overwrite, screen)
        return self._backend.put(self.name, _item(name, source, label, metadata), options)

    def put_many(
        self,
        pairs: Iterable[Sequence[Any]],
        *,
        psnr: float = DEFAULT_PSNR,
        exact: bool = False,
        format: str = "tt",
        overwrite: bool = False,
        screen: bool = False,
    ) -> PutReport:
        """Store (name, source), (name, source, label) or (name, source, label, metadata) tuples.

        What cannot be stored is listed in the report's `refused`, with a warning; the rest is stored.
        """
        options = PutOptions(psnr, exact, (), format, overwrite, screen)
        report = self._put_all(map(_item_or_refusal, pairs), options)
        _warn_of(report.refused)
        return report

    def put_folder(
        self,
        folder: str | os.PathLike[str],
        *,
        psnr: float = DEFAULT_PSNR,
        exact: bool = False,
        exact_globs: Iterable[str] = (),
        format: str = "tt",
        overwrite: bool = False,
        screen: bool = False,
    ) -> PutReport:
        """Store a folder, a tar or a zip file, with its labels. Refusals are as in `put_many`."""
        from corevault_engine.images.folders import walk

        globs = (exact_globs,) if isinstance(exact_globs, str) else tuple(exact_globs)
        options = PutOptions(psnr, exact, globs, format, overwrite, screen)
        with rare_collections():
            report = self._put_all(walk(Path(folder).expanduser()), options)
        _warn_of(report.refused)
        return report

    def _put_all(
        self,
        found: Iterable[Item | Refusal | Notice],
        options: PutOptions,
        advance: Callable[[int], None] = lambda _: None,
    ) -> PutReport:
        report = PutReport()

        def items() -> Iterator[Item]:
            for thing in found:
                if isinstance(thing, Item):
                    yield thing
                else:
                    report.add(thing)
                advance(not isinstance(thing, Notice))

        for result in self._backend.put_many(self.name, items(), options):
            report.add(result)
        return report

    def get(self, name: str, *, mode: Mode = None, orientation: Orientation = "upright") -> NDArray[Any]:
        """HW or HWC pixels in the source's dtype. "rgb" gives HW3 uint8, and "index" class numbers."""
        from corevault_engine import records

        return records.to_pixels([self._fetch(name)], mode, orientation)[0]

    def download(self, name: str) -> bytes:
        """The file's own bytes if it is stored exact, and otherwise a PNG."""
        from corevault_engine import records

        return records.to_file(self._fetch(name))

    def get_folder(
        self,
        folder: str | os.PathLike[str],
        prefix: str = "",
        *,
        keep_names: bool = False,
        force: bool = False,
    ) -> GetReport:
        """Write the images and attachments under `folder`, with their label files.

        Cores become PNGs, and `cat.jpg` becomes `cat.jpg.png`; with `keep_names` they are encoded by
        their extension instead. A file that differs is replaced only with `force`.
        """
        prefix = clean_prefix(prefix)
        stream = self._stream(Selection(self.name, prefix, attachments=True))
        report = export(self, stream, prefix, Path(folder).expanduser(), keep_names=keep_names, force=force)
        _warn_of(report.refused)
        return report

    def cores(self, name: str) -> Any:
        """The factors: a TensorLy TTTensor for "tt", and a `corevault.tensor.HTTensor` for "ht"."""
        from corevault_engine import codec, records

        return codec.cores(records.split_cores(self._fetch(name))[1])

    def scan(
        self,
        prefix: str = "",
        *,
        mode: Mode = None,
        orientation: Orientation = "upright",
        max_score: float | None = None,
    ) -> Iterator[Sample]:
        """Every image whose name starts with `prefix`, as of now: in storage order, on all cores."""
        from corevault_engine import records
        from corevault_engine.images.pictures import check_view

        check_view(mode, orientation)
        stream = self._stream(Selection(self.name, clean_prefix(prefix), max_score=max_score))
        decoded = records.decode_stream(stream, mode, orientation)
        return (Sample(info.name, pixels, info.label, info.metadata) for info, pixels in decoded)

    def classify(
        self,
        model: Model,
        *,
        prefix: str = "",
        top: int = TOP,
        defence: str | None = None,
        batch_size: int = BATCH_SIZE,
        local: bool = False,
        preprocess: Preprocess | None = None,
        classes: Sequence[str] | None = None,
        device: str | None = None,
    ) -> Iterator[Prediction]:
        """The `top` classes of each image, by a timm name, a `torch.export` file or an `nn.Module`."""
        from corevault._classify import classify

        return classify(
            self,
            model,
            prefix=prefix,
            top=top,
            defence=defence,
            batch_size=batch_size,
            local=local,
            preprocess=preprocess,
            classes=classes,
            device=device,
        )

    def info(self, name: str) -> ImageInfo:
        return self._backend.info(self._everything, clean_name(name))

    def infos(
        self,
        prefix: str = "",
        *,
        attachments: bool = False,
        min_score: float | None = None,
        max_score: float | None = None,
    ) -> Iterator[ImageInfo]:
        """In the order of their names, a page at a time."""
        return self._infos(
            Selection(self.name, clean_prefix(prefix), None, attachments, min_score, max_score)
        )

    def names(self, prefix: str = "") -> list[str]:
        return [info.name for info in self.infos(prefix)]

    def relabel(self, name: str, label: Label) -> WriteResult:
        return self._backend.relabel(self.name, clean_name(name), clean_label(label))

    def delete(self, name: str) -> WriteResult:
        """Its bytes stay in the stores until `compact`."""
        return self._backend.delete(self.name, clean_name(name))

    def delete_all(self) -> int:
        """Delete every image and attachment, and return how many there were."""
        return self._backend.delete_all(self.name)

    def __len__(self) -> int:
        return sum(dataset.images for dataset in self._backend.datasets() if dataset.name == self.name)

    def __iter__(self) -> Iterator[str]:
        return (info.name for info in self.infos())

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and bool(self.info(name))
        except (NotFound, BadInput):
            return False

    @property
    def _everything(self) -> Selection:
        return Selection(self.name, attachments=True)

    def _fetch(self, name: str) -> Stored:
        return self._backend.fetch(self._everything, [clean_name(name)])[0]

    def _stream(self, selection: Selection) -> Iterator[Stored]:
        plan = self._backend.plan(selection)
        return self._backend.stream(plan.selection, plan.slices())

    def _infos(self, selection: Selection) -> Iterator[ImageInfo]:
        after = ""
        while True:
            page = self._backend.page(selection, after, PAGE)
            yield from page
            if len(page) < PAGE:
                return
            after = page[-1].name


def _item(name: str, source: Source, label: object = None, metadata: object = None) -> Item:
    from corevault_engine.images.sources import freeze

    return Item(clean_name(name), freeze(source), clean_label(label), clean_metadata(metadata))


def _item_or_refusal(pair: Sequence[Any]) -> Item | Refusal:
    if not isinstance(pair, tuple | list) or not 2 <= len(pair) <= 4:
        raise InvalidArgument("put_many takes (name, source) or (name, source, label) tuples.")
    try:
        return _item(*pair)
    except Error as error:
        return Refusal(str(pair[0]), error)


def _warn_of(refused: Sequence[Refusal]) -> None:
    if refused:
        name, error = refused[0]
        message = f"{len(refused)} refused (see the report's `refused`). The first is {name!r}: {error}"
        warnings.warn(message, stacklevel=3)
