"""The first step of `compact`: adopting or aborting the packs of writers that never came back."""

from corevault_engine.catalog import journal, packs
from corevault_engine.catalog.database import state
from corevault_engine.catalog.entries import Manifest, Pack
from corevault_engine.catalog.packs import State
from corevault_engine.vault.changes import RELABEL
from corevault_engine.vault.inventory import Inventory, open_found
from corevault_engine.vault.mending import restore, survey
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.shards import mask


def settle(vault: OpenVault, inventory: Inventory, listed_at: float, *, now: bool) -> int:
    """Returns how many must wait for a later run.

    Each outcome is a compare-and-set, so a writer that was only slow is acknowledged or tries again.
    That lets `now` settle early whatever may hold deleted bytes.
    """
    with vault.catalog.reading() as connection:
        pending, key_id = packs.in_states(connection, State.PENDING), state(connection).key_id
        early = journal.may_hold_deleted(connection) if now else set()
    # Newest first: a relabelling needs the record that an earlier, failed deletion would remove.
    return sum(
        not _settle(vault, inventory, row.pack)
        for row in reversed(pending)
        if row.time <= listed_at or row.pack.key_id != key_id or row.pack.number in early
    )


def _settle(vault: OpenVault, inventory: Inventory, pack: Pack) -> bool:
    """A restored catalog shows an acknowledged pack as pending, so one that can be read is kept."""
    if inventory.most_shards(pack.id) < vault.scheme.needed:
        return _leave(vault, pack, State.ABORTED)
    if not (found := inventory.packs.get(pack.id)):
        return False
    if opened := open_found(vault.shards, found, pack.number):
        return _adopt(vault, inventory, *opened)
    # It is damaged, and not just out of reach, if every store answers and it still cannot be read.
    if inventory.unlisted or survey(vault.shards, pack._replace(shard_size=1), found.sizes).failed:
        return False
    return not open_found(vault.shards, found, pack.number) and _leave(vault, pack, State.UNREAD)


def _leave(vault: OpenVault, pack: Pack, outcome: State) -> bool:
    with vault.catalog.writing() as connection:
        packs.transition(connection, pack.number, State.PENDING, outcome)
    return True


def _adopt(vault: OpenVault, inventory: Inventory, pack: Pack, manifest: Manifest) -> bool:
    everywhere, scheme = set(vault.stores.positions), vault.scheme
    present = everywhere - set(inventory.unlisted)
    faulty = survey(vault.shards, pack, present).faulty
    checked, written = restore(vault.shards, pack, present, faulty)
    sound = present - faulty
    if min(checked.good) >= scheme.needed:
        sound |= set(written.values)
        if len(sound) < scheme.quorum:
            return False
    elif checked.failed or inventory.unlisted:
        return False
    with vault.catalog.writing() as connection:
        claims = journal.reserved(connection, [stone.tag for stone in manifest.tombstones])
        if any(held.active and held.claim == RELABEL for rivals in claims.values() for held in rivals):
            return False
        journal.adopt(connection, pack, manifest, mask(everywhere - sound))
    return True
