"""`corevault rm`."""

from collections import defaultdict
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.options import VaultOption, existing_dataset, split_target
from corevault.cli.terminal import JsonFlag, counted
from corevault_engine.errors import InvalidArgument
from corevault_engine.images.items import Refusal
from corevault_engine.images.names import clean_name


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
