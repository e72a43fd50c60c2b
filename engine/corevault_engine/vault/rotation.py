"""`key rotate` and `key export`."""

from collections.abc import Sequence

from corevault_engine.catalog import packs
from corevault_engine.catalog.database import set_state, state
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.marker import MARKER_NAME, write_marker
from corevault_engine.errors import InvalidArgument, Unavailable
from corevault_engine.results import CompactReport
from corevault_engine.stores.protocol import StoreError
from corevault_engine.vault import late_shards
from corevault_engine.vault.compaction import compact
from corevault_engine.vault.health import Progress
from corevault_engine.vault.keyring import key_file_text, save_keys
from corevault_engine.vault.markers import MARK_SECONDS
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.staleness import checked_inventory, strays

PASSES = 3  # a second one erases what writers were still sending under the old key


def rotate_key(vault: OpenVault, advance: Progress = lambda _: None) -> CompactReport:
    """Rewrite everything under a new key, or finish a rotation that was cut off."""
    if vault.scheme.privacy == "open":
        raise InvalidArgument("An open vault has no key to rotate.")
    inventory = checked_inventory(vault)
    _require_all(vault, inventory.unlisted)
    unreadable = strays(vault, inventory)
    # Keys change under the catalog's lock, so that two rotations cannot drop each other's.
    with vault.catalog.writing() as connection:
        if not (before := state(connection)).rotating:
            new = Key.generate()
            _publish(vault, [*vault.keyring.reload(before.key_id).values(), new])
            set_state(connection, key_id=new.id, rotating=True)
        # Every store has answered, and without the old key these could never be read anyway.
        for found in unreadable:
            packs.abandon(connection, found.id, found.key_id)
        late_shards.keep_names(vault, connection)

    total = CompactReport()
    for _ in range(PASSES):
        done = compact(vault, now=True, advance=advance)
        total = CompactReport(
            total.written + done.written,
            total.retired + done.retired,
            total.erased + done.erased,
            0,
            done.left_behind,
        )
        with vault.catalog.writing() as connection:
            key_id = state(connection).key_id
            for pack, *_ in packs.in_states(connection, packs.State.UNREAD):  # this pass may have found more
                if pack.key_id != key_id:
                    packs.abandon(connection, pack.id, pack.key_id)
            remaining = packs.in_states(connection, *packs.HELD)
            if all(row.pack.key_id == key_id for row in remaining):
                _publish(vault, [vault.keyring[key_id]])
                set_state(connection, rotating=False)
                return total
    raise Unavailable(
        "\n".join(["The rotation is not finished.", *total.left_behind, "Mend that, then run it again."])
    )


def export_key(vault: OpenVault) -> str:
    """The text of a key file that opens the vault now."""
    if vault.scheme.privacy != "encrypted":
        raise InvalidArgument(f"This vault is {vault.scheme.privacy}, so it has no key file to back up.")
    return key_file_text(vault.scheme.vault_id, list(vault.keyring.reload(vault.current_key().id).values()))


def _publish(vault: OpenVault, keys: Sequence[Key]) -> None:
    """The key file holds a key before any marker lists it, and until none does."""
    encrypted, adding = vault.scheme.privacy == "encrypted", len(keys) > 1
    if encrypted and adding:
        save_keys(vault.keyring.file, vault.scheme.vault_id, keys, replace=True)

    def mark(position: int) -> None:
        vault.shards.marker(position)
        vault.stores[position].write(MARKER_NAME, write_marker(vault.scheme, position, keys))

    _require_all(vault, vault.stores.ask_all(mark, seconds=MARK_SECONDS).failures)
    if encrypted and not adding:
        save_keys(vault.keyring.file, vault.scheme.vault_id, keys, replace=True)
    vault.keyring.reload(keys[-1].id)


def _require_all(vault: OpenVault, failures: dict[int, StoreError]) -> None:
    if failures:
        raise vault.stores.shortage(
            f"Key rotation needs all {vault.scheme.total} stores.",
            failures,
            "Nothing was lost. Bring them back or run `corevault repair`, then run the command again.",
        )
