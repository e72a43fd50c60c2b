"""`init`: a new vault, or nothing at all."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from corevault_engine.catalog.database import set_state
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Conflict, InvalidArgument
from corevault_engine.files import explained
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.locations import is_folder, open_store
from corevault_engine.stores.protocol import Store, StoreError
from corevault_engine.vault.config import CONFIG_FILE, STORES_FOLDER, Config, new_vault_id, prepare_folder
from corevault_engine.vault.keyring import KEY_FILE_VARIABLE, save_keys
from corevault_engine.vault.markers import claim_unused, put_marker, remove_marker
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.remarking import with_file_systems

DEFAULT_STORE_COUNT = 5


def create_vault(
    folder: Path,
    stores: Sequence[str] = (),
    *,
    needed: int = 3,
    privacy: str = "encrypted",
    catalog_url: str | None = None,
    key_file: Path | None = None,
) -> OpenVault:
    folder = folder.expanduser().resolve()
    default_stores = [f"{STORES_FOLDER}/{number + 1}" for number in range(DEFAULT_STORE_COUNT)]
    locations = [pinned_location(store, folder) for store in stores] or default_stores
    scheme = Scheme(new_vault_id(), privacy, needed, len(locations))
    vault = OpenVault(Config(folder, scheme, tuple(locations), catalog_url), key_file)
    key = Key.public(scheme) if privacy == "open" else Key.generate()
    _check_unused(vault)
    check_apart(vault, vault.stores.stores)

    with ExitStack() as undo:
        undo.callback(_clear, folder, folder.exists())
        undo.callback(vault.close)
        prepare_folder(folder)
        for store in vault.stores.stores:
            claim_unused(store)
        vault.catalog.create(scheme.vault_id, key.id)
        if privacy == "encrypted":
            save_keys(vault.keyring.file, scheme.vault_id, [key], replace=False)
            undo.callback(vault.keyring.file.unlink)
        for position, store in enumerate(vault.stores.stores):
            _mark(vault, position, key)
            undo.callback(_unmark, store)
        vault.config = with_file_systems(vault, vault.stores.positions)
        vault.config.save()
        with vault.catalog.writing() as connection:
            set_state(connection, complete=True)
        undo.pop_all()
    return vault


def pinned_location(location: str, vault_folder: Path) -> str:
    """A location that means the same from any working folder, and moves with the vault if inside it."""
    if not location.strip():
        raise InvalidArgument("A store's location is empty.")
    if not is_folder(location):
        open_store(location, vault_folder)  # refuses a malformed one
        return location
    path = Path(location).expanduser().resolve()
    return str(path.relative_to(vault_folder) if path.is_relative_to(vault_folder) else path)


def check_apart(vault: OpenVault, stores: Sequence[Store]) -> None:
    """No store may see the catalog, the key or another store's shards."""
    folder, key_file = vault.config.folder, vault.keyring.file
    folders = [store.folder for store in stores if isinstance(store, FolderStore)]
    if len({store.location for store in stores}) < len(stores):
        raise InvalidArgument("A store is named twice. Each must be a different folder or bucket.")
    for store in folders:
        if any(other != store and other.is_relative_to(store) for other in folders):
            raise InvalidArgument(f"The store {store} holds another store. Name folders that lie apart.")
        if folder.is_relative_to(store):
            raise InvalidArgument(f"The store {store} would hold the vault folder, whose catalog is private.")
    if vault.scheme.privacy == "encrypted" and any(map(key_file.is_relative_to, (folder, *folders))):
        raise InvalidArgument(
            f"The key {key_file} would lie inside the vault folder or a store. "
            f"Name another place in {KEY_FILE_VARIABLE}."
        )


def _check_unused(vault: OpenVault) -> None:
    folder, key_file = vault.config.folder, vault.keyring.file
    with explained(folder):
        if (folder / CONFIG_FILE).exists():
            raise Conflict(f"There is already a vault at {folder}. Nothing was changed.")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise Conflict(f"{folder} is not an empty folder. Nothing was changed; name a new one.")
        if vault.scheme.privacy == "encrypted" and key_file.exists():
            raise Conflict(
                f"There is already a key at {key_file}. Nothing was changed; "
                f"name a new file in {KEY_FILE_VARIABLE}."
            )


def _mark(vault: OpenVault, position: int, key: Key) -> None:
    store = vault.stores[position]
    try:
        claim_unused(store)
        put_marker(store, vault.scheme, position, [key])
    except Conflict:
        raise InvalidArgument(f"{store.location} is one of the other stores, by another name.") from None
    except StoreError as error:
        raise vault.stores.shortage(
            "A store cannot be written.", {position: error}, "Nothing was changed."
        ) from None


def _unmark(store: Store) -> None:
    with suppress(StoreError):
        remove_marker(store)


def _clear(folder: Path, existed: bool) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if existed:
        folder.mkdir(exist_ok=True)
