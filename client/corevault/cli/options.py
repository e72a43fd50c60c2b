"""Arguments that several commands share."""

import os
from enum import StrEnum
from typing import Annotated

import typer

import corevault
from corevault_engine.errors import InvalidArgument, NotFound
from corevault_engine.settings import clean_dataset

VAULT_HELP = "The vault's folder or URL. [default: $COREVAULT_VAULT]"


def _chosen_vault(context: typer.Context, value: str) -> str:
    """`--vault` may stand before the command's name or after it."""
    if chosen := value or context.find_root().params.get("vault") or os.environ.get("COREVAULT_VAULT"):
        return str(chosen)
    raise InvalidArgument("Name a vault with --vault or COREVAULT_VAULT. `corevault init FOLDER` makes one.")


VaultOption = Annotated[
    str,
    typer.Option(
        "--vault", metavar="PATH_OR_URL", help=VAULT_HELP, callback=_chosen_vault, show_default=False
    ),
]
StoreOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--store", help="A folder, or s3:http[s]://host[:port]/bucket[/prefix][?profile=P&region=R]."
    ),
]
CatalogOption = Annotated[
    str | None, typer.Option(metavar="URL", help="A PostgreSQL database for the catalog, in place of SQLite.")
]


class PrivacyChoice(StrEnum):
    ENCRYPTED = "encrypted"
    HALF_OPEN = "half-open"
    OPEN = "open"


def split_target(target: str) -> tuple[str, str]:
    """DATASET[/REST] as its two parts."""
    dataset, _, rest = target.partition("/")
    return clean_dataset(dataset), rest


def existing_dataset(vault: corevault.Vault, name: str) -> corevault.Dataset:
    if name not in (dataset.name for dataset in vault.datasets()):
        raise NotFound(f"There is no dataset {name!r}. `corevault ls` lists them.")
    return vault.dataset(name)
