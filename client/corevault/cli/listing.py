"""`corevault ls`."""

from collections.abc import Sequence
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption, existing_dataset, split_target
from corevault.cli.terminal import JsonFlag, size_text
from corevault_engine.errors import NotFound
from corevault_engine.images.names import printable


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
        found = False
        for info in infos:
            found = True
            if json:
                terminal.show_json(info)
            else:
                print("\t".join(map(printable, _columns(info) if long else [info.name])))
    if prefix and not found and min_score is None and max_score is None:
        raise NotFound(f"No image in the dataset {name!r} starts with {prefix!r}.")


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
