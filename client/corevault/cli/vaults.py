"""`corevault init`, `status` and `recover`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.listing import show_datasets
from corevault.cli.options import CatalogOption, PrivacyChoice, StoreOptions, VaultOption
from corevault.cli.terminal import JsonFlag, counted, size_text
from corevault_engine.errors import InvalidArgument

WHO_CAN_READ = {
    "encrypted": "Reading needs the key and {stores}.",
    "half-open": "Whoever has {needed} of the stores can read everything; there is no key file.",
    "open": "Nothing is encrypted: each store can read its part.",
}


def init(
    folder: Annotated[
        str, typer.Argument(metavar="VAULT", help="A new folder, for the config and the catalog.")
    ],
    store: StoreOptions = None,
    needed: Annotated[int, typer.Option(metavar="K", help="How many stores it takes to read.")] = 3,
    privacy: Annotated[
        PrivacyChoice, typer.Option(help="Who can read the stores.")
    ] = PrivacyChoice.ENCRYPTED,
    catalog: CatalogOption = None,
    json: JsonFlag = False,
) -> None:
    """Make a vault. Without --store, it gets five folders of its own."""
    with corevault.create(
        folder, store or (), needed=needed, privacy=privacy.value, catalog=catalog
    ) as vault:
        found = vault.status()
        key_file = str(vault._engine.keyring.file) if found.privacy == "encrypted" else None
    if json:
        terminal.show_json({"vault": str(Path(folder).resolve()), "key_file": key_file, "status": found})
        return
    lines = [f"Made the vault {folder}, with {counted(len(found.stores), 'store')}.", *_standing(found)]
    if key_file:
        lines += [f"The key is {key_file}", "Back it up: nothing can be read without it."]
    terminal.show("\n".join(lines))


def status(vault: VaultOption = "", json: JsonFlag = False) -> None:
    """Show the stores, the datasets, and how many more stores can be lost."""
    with corevault.connect(vault) as opened:
        found = opened.status()
    if json:
        terminal.show_json(found)
        return
    terminal.show_table(
        ("store", "state"),
        (
            (store.location, store.problem or (f"lacks {counted(lacks, 'shard')}" if lacks else "ok"))
            for store in found.stores
            for lacks in [store.missing_shards]
        ),
    )
    terminal.show("\n".join(["", *_standing(found), *_upkeep(found), ""]))
    show_datasets(found.datasets)


def _standing(found: corevault.Status) -> list[str]:
    stores = counted(found.needed, "store")
    lines = [
        f"It is {found.privacy}. {WHO_CAN_READ[found.privacy].format(needed=found.needed, stores=stores)}"
    ]
    if found.can_lose < 0:
        lines.append(
            f"Some images cannot be read until {counted(-found.can_lose, 'more store')} can be reached."
        )
    else:
        lines.append(f"{counted(found.can_lose, 'more store')} can be lost.")
    sites = Counter(store.site for store in found.stores if store.site)
    lines += [
        f"{count} stores share one {site.split()[0]} ({site})." for site, count in sites.items() if count > 1
    ]
    if found.can_lose_sites < found.can_lose:
        lines.append(
            f"So only {found.can_lose_sites} of its disks or hosts can be lost."
            if found.can_lose_sites
            else "So losing one disk or host may lose the vault. Stores belong on separate ones."
        )
    return lines


def _upkeep(found: corevault.Status) -> list[str]:
    lines = [f"The stores hold {size_text(found.stored_bytes)} in all, in {counted(found.packs, 'pack')}."]
    if not found.writable:
        lines.append("Too few stores answer for a write.")
    if found.degraded_packs:
        lines.append(f"Degraded: {counted(found.degraded_packs, 'pack')}. `corevault repair` completes them.")
    if found.packs_to_erase:
        lines.append(
            f"Waiting for `corevault compact` to erase them: {counted(found.packs_to_erase, 'pack')}."
        )
    if found.rotating:
        lines.append("A key rotation is not finished. `corevault key rotate` resumes it.")
    return lines


def recover(
    folder: Annotated[
        Path, typer.Argument(metavar="VAULT", help="A new folder, or one that has lost its catalog.")
    ],
    store: StoreOptions = None,
    privacy: Annotated[PrivacyChoice, typer.Option(help="The vault's model.")] = PrivacyChoice.ENCRYPTED,
    catalog: CatalogOption = None,
    json: JsonFlag = False,
) -> None:
    """Make a new vault folder and catalog, from the stores and the key."""
    from corevault_engine.vault import recovery

    if not store:
        raise InvalidArgument("Name each of the vault's stores with --store.")
    with terminal.progress("Reading packs") as advance:
        report = recovery.recover(folder, store, privacy=privacy.value, catalog_url=catalog, advance=advance)
    if json:
        terminal.show_json(report)
    else:
        terminal.show(f"Recovered {counted(report.packs, 'pack')} into {folder}.")
        show_datasets(report.datasets)
        if report.leftovers:
            terminal.show(
                f"Left out {counted(report.leftovers, 'pack')} of writes that were never acknowledged."
            )
        for problem in report.problems:
            terminal.show(problem)
        terminal.show_names("Lost", report.lost)
    if not report.complete:
        terminal.say(
            "What could not be read may hold images or deletions. "
            "If more stores come back, recover again into a new folder."
        )
        raise typer.Exit(terminal.FOUND_SOMETHING)
    terminal.say("Run `corevault repair` next, to check every shard.")
