"""A dataset, written out as files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from corevault_engine.errors import BadInput, Conflict
from corevault_engine.images.items import Refusal
from corevault_engine.images.names import suffix
from corevault_engine.parallel import batches, ordered_map
from corevault_engine.results import ImageInfo, Stored

if TYPE_CHECKING:
    from corevault._dataset import Dataset

_TASK_BYTES, _TASK_FILES = 1 << 20, 64


@dataclass
class GetReport:
    written: int = 0
    unchanged: int = 0  # the same file was there already
    renamed: int = 0  # cores, whose PNG got ".png" added to its name
    label_files: list[str] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)  # (name, error)


def export(
    dataset: "Dataset",
    stream: Iterable[Stored],
    prefix: str,
    folder: Path,
    *,
    keep_names: bool,
    force: bool,
    with_labels: bool = True,
    advance: Callable[[int], None] = lambda _: None,
) -> GetReport:
    """Write `stream`, whose names all start with `prefix`, on every core."""
    from corevault_engine import records
    from corevault_engine.images.destination import Destination, LabelFiles

    destination, report = Destination(folder, force=force), GetReport()
    labels = LabelFiles(destination, top=prefix[: prefix.rfind("/") + 1])
    shadowed = (
        set() if keep_names else _shadowed(info.name for info in dataset.infos(prefix, attachments=True))
    )

    def file_name(info: ImageInfo) -> str:
        if keep_names or info.kind != "cores" or suffix(info.name) == "png":
            return info.name
        name = f"{info.name}.png"
        while info.name in shadowed and name in dataset:
            name += ".png"
        return name

    def write(stored: Stored) -> tuple[ImageInfo, str, bool | BadInput | Conflict]:
        name = file_name(stored.info)
        try:
            return stored.info, name, destination.write(name, records.to_file(stored, name))
        except (BadInput, Conflict) as error:
            return stored.info, name, error.without_frames()

    tasks = batches(stream, records.decoded_size, _TASK_BYTES, _TASK_FILES)
    for done in ordered_map(
        lambda task: list(map(write, task)), tasks, size=lambda task: 2 * sum(map(records.decoded_size, task))
    ):
        for info, name, outcome in done:
            if isinstance(outcome, bool):
                report.written += outcome
                report.unchanged += not outcome
                report.renamed += name != info.name
            else:
                report.refused.append(Refusal(info.name, outcome))
            labels.avoid(name)
            # A file that was edited since the last `get` keeps its row.
            present = isinstance(outcome, bool | Conflict)
            if with_labels and present and (info.kind != "attachment" or info.label_file):
                labels.add(name, info.label, info.metadata, info.label_file)
        advance(len(done))
    for label_file in labels.close():
        if isinstance(label_file, Refusal):
            report.refused.append(label_file)
        else:
            report.label_files.append(label_file)
    return report


def _shadowed(sorted_names: Iterable[str]) -> set[str]:
    """The names that another name repeats with ".png" added."""
    found: set[str] = set()
    prefixes: list[str] = []  # the earlier names that the present one starts with
    for name in sorted_names:
        while prefixes and not name.startswith(prefixes[-1]):
            prefixes.pop()
        found.update(prefix for prefix in prefixes if name == f"{prefix}.png")
        prefixes.append(name)
    return found
