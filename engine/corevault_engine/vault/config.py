"""The vault folder: its config, and where its catalog is."""

import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from corevault_engine.dispersal.scheme import FORMAT_VERSION, Scheme
from corevault_engine.errors import Corrupt, NewerFormat, NotFound
from corevault_engine.files import explained, make_folder, write_atomically

CONFIG_FILE = "vault.json"
CATALOG_FILE = "catalog.db"
STORES_FOLDER = "stores"


@dataclass(frozen=True)
class Config:
    folder: Path
    scheme: Scheme
    stores: tuple[str, ...]  # by position; a relative folder lies inside the vault folder
    catalog_url: str | None  # None for SQLite
    file_systems: dict[str, str] = field(default_factory=dict)  # where each folder store was last seen sound

    @property
    def catalog(self) -> Path | str:
        return self.catalog_url or self.folder / CATALOG_FILE

    def stamp(self) -> tuple[int, int] | None:
        """Changes whenever the file is saved."""
        try:
            facts = (self.folder / CONFIG_FILE).stat()
        except OSError:
            return None
        return facts.st_ino, facts.st_mtime_ns

    def save(self) -> None:
        fields = {
            "format": FORMAT_VERSION,
            "vault": self.scheme.vault_id,
            "privacy": self.scheme.privacy,
            "needed": self.scheme.needed,
            "stores": self.stores,
            "catalog": self.catalog_url,
            "file_systems": self.file_systems,
        }
        with explained(self.folder):
            write_atomically(self.folder / CONFIG_FILE, json.dumps(fields, indent=2).encode(), mode=0o600)


def load_config(folder: Path) -> Config:
    file = folder / CONFIG_FILE
    with explained(file):
        if not file.is_file():
            raise NotFound(
                f"There is no vault at {folder}. Make one with `corevault init`, "
                "or start a service's address with http:// or https://."
            )
        content = file.read_bytes()
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT_VERSION:
            raise NewerFormat(
                f"The vault has format version {fields['format']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade corevault."
            )
        stores = tuple(map(str, fields["stores"]))
        scheme = Scheme(fields["vault"], fields["privacy"], fields["needed"], len(stores))
        return Config(folder, scheme, stores, fields["catalog"], dict(fields.get("file_systems", {})))
    except (ValueError, TypeError, KeyError) as error:
        raise Corrupt(
            f"{file} is damaged ({error}). Mend it, or make a new vault folder with `corevault recover`."
        ) from None


def prepare_folder(folder: Path) -> None:
    """Private, and hidden from git: the catalog holds names and labels in the clear."""
    with explained(folder):
        make_folder(folder)
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")


def new_vault_id() -> str:
    return secrets.token_hex(16)
