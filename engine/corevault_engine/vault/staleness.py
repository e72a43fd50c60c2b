"""Whether the stores know more than the catalog, as they do once it is restored from a backup."""

from corevault_engine.catalog import packs
from corevault_engine.catalog.packs import State
from corevault_engine.errors import Conflict
from corevault_engine.vault.inventory import Found, Inventory, open_found, take_inventory
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.status import check_stores


def strays(vault: OpenVault, inventory: Inventory) -> list[Found]:
    """The listed packs that the catalog has never heard of, or that `recover` could not read."""
    with vault.catalog.reading() as connection:  # after listing: a pack is registered before it is written
        known = {row.pack.id for row in packs.in_states(connection, *packs.HELD, State.ERASED)}
    return [found for found in inventory.packs.values() if found.id not in known]


def count_unknown(vault: OpenVault, inventory: Inventory) -> int:
    """The packs that may hold acknowledged writes, of which a new `recover` would learn."""
    with vault.catalog.reading() as connection:
        unread = {row.pack.id for row in packs.in_states(connection, State.UNREAD)}
    return sum(
        bool(open_found(vault.shards, found, 0))
        if found.id in unread
        else inventory.may_be_acknowledged(found.id, vault.scheme)
        for found in strays(vault, inventory)
    )


def checked_inventory(vault: OpenVault) -> Inventory:
    """Refuses if the stores know more than the catalog, or too few of them answer to tell."""
    keys = list(vault.keyring.reload(vault.current_key().id).values())
    inventory = take_inventory(vault.shards, keys, check_stores(vault).failures)
    listed, scheme = vault.scheme.total - len(inventory.unlisted), vault.scheme
    needed = max(scheme.quorum, scheme.total - scheme.quorum + 1)  # to write, and to see every write
    if listed < needed:
        raise vault.stores.shortage(
            f"Only {listed} of {scheme.total} stores answered, and {needed} are needed.",
            inventory.unlisted,
            "Nothing was changed. Bring one back, then run the command again.",
        )
    if count_unknown(vault, inventory):
        raise Conflict(
            "The stores hold a pack that this catalog lacks, so the catalog is out of date. "
            "Nothing was changed. Make a new one with `corevault recover`."
        )
    return inventory
