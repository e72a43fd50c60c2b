"""`corevault ls` and `corevault rm`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption, existing_dataset, split_target
from corevault.cli.terminal import JsonFlag, counted, size_text
from corevault_engine.errors import InvalidArgument
from corevault_engine.images.items import Refusal
from corevault_engine.images.names import clean_name, printable


def ls(
    target: Annotated[str | None, typer.Argument(metavar="[DATASET[/PREFIX]]")] = None,
    long: Annotated[
        bool,
        typer.Option("--long", "-l", help="Add kind, shape, bytes, PSNR, score and label, between tabs."),
    ] = False,
    attachments: Annotated[
        bool, typer.Option("--attachments", help="List files that are no images too.")
    ] = False,
    min_score: Annotated[
        float | None, typer.Option(help="Only screened images that score this or more.")
    ] = None,
    max_score: Annotated[
        float | None, typer.Option(help="Only screened images that score this or less.")
    ] = None,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """List the datasets, or the images of one."""
    with corevault.connect(vault) as opened:
        if target is None:
            if json:
                for dataset in opened.datasets():
                    terminal.show_json(dataset)
            else:
                show_datasets(opened.datasets())
            return
        name, prefix = split_target(target)
        infos = existing_dataset(opened, name).infos(
            prefix, attachments=attachments, min_score=min_score, max_score=max_score
        )
        for info in infos:
            if json:
                terminal.show_json(info)
            else:
                print("\t".join(map(printable, _columns(info) if long else [info.name])))


def show_datasets(datasets: Sequence[corevault.DatasetInfo]) -> None:
    if not datasets:
        terminal.say("There are no datasets yet. `corevault put FOLDER NAME` makes one.")
        return
    terminal.show_table(
        ("dataset", "images", "attachments", "sources", "records"),
        (
            (
                d.name,
                f"{d.images:,}",
                f"{d.attachments:,}",
                size_text(d.source_bytes),
                size_text(d.record_bytes),
            )
            for d in datasets
        ),
    )


def _columns(info: corevault.ImageInfo) -> list[object]:
    figures = ("-" if value is None else f"{value:.2f}" for value in (info.psnr, info.score))
    label = "-" if info.label is None else info.label
    return [info.name, info.kind, "×".join(map(str, info.shape)) or "-", info.size, *figures, label]


def rm(
    targets: Annotated[list[str], typer.Argument(metavar="DATASET/NAME... | DATASET --all")],
    everything: Annotated[bool, typer.Option("--all", help="Delete the whole dataset.")] = False,
    vault: VaultOption = "",
    json: JsonFlag = False,
) -> None:
    """Delete images. Their bytes leave the stores at `compact`."""
    names = defaultdict(list)
    for dataset, name in map(split_target, targets):
        if everything and name:
            raise InvalidArgument(f"--all deletes a whole dataset, so give {dataset!r} without a name.")
        if not everything and not name:
            raise InvalidArgument(
                f"Name an image as {dataset}/NAME, or add --all to delete the whole dataset."
            )
        names[dataset].append(name and clean_name(name))
    deleted, degraded, refused = 0, False, []
    with corevault.connect(vault) as opened:
        if everything:
            deleted = sum(
                dataset.delete_all() for dataset in [existing_dataset(opened, name) for name in names]
            )
        for dataset in () if everything else names:
            for result in opened._backend.delete_many(dataset, dict.fromkeys(names[dataset])):
                if isinstance(result, Refusal):
                    refused.append(result)
                else:
                    deleted, degraded = deleted + 1, degraded or result.degraded
    terminal.say_refused(refused)
    if json:
        terminal.show_json({"deleted": deleted, "degraded": degraded, "refused": refused})
    elif deleted:
        terminal.show(
            f"Deleted {counted(deleted, 'file')}. `corevault compact` erases their bytes from the stores."
        )
    if degraded:
        terminal.say(terminal.DEGRADED)
    if refused:
        raise typer.Exit(terminal.SOME_REFUSED if deleted else 1)
