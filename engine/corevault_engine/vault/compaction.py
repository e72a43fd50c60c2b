"""`compact`: settle crashed writes, rewrite the packs that need it, and erase what is left over."""

import time

from corevault_engine.catalog import packs
from corevault_engine.catalog.packs import State
from corevault_engine.errors import DiskFull
from corevault_engine.results import CompactReport
from corevault_engine.vault.erasing import Erasure
from corevault_engine.vault.health import Progress
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.rewriting import Rewrite
from corevault_engine.vault.settling import settle
from corevault_engine.vault.staleness import checked_inventory

GRACE_SECONDS = 24 * 3600


def compact(vault: OpenVault, *, now: bool = False, advance: Progress = lambda _: None) -> CompactReport:
    """With `now`, retired packs are erased at once instead of after a day. `advance` counts packs read."""
    began, report = time.time(), CompactReport()
    with vault.catalog.reading() as connection:  # before listing, so that each was complete by then
        live = packs.in_states(connection, State.LIVE)
    inventory = checked_inventory(vault)
    lost = {
        pack.number
        for pack, _, missing, *_ in live
        if min(inventory.most_shards(pack.id), vault.scheme.total - missing.bit_count()) < vault.scheme.needed
    }
    if unsettled := settle(vault, inventory, began, now=now):
        report.left_behind.append(
            f"Unfinished writes: {unsettled}. A later `compact` settles them, once their stores answer."
        )
    rewrite = Rewrite(vault, lost, report, advance)
    erasure = Erasure(vault, inventory, lost, 0 if now else GRACE_SECONDS, report)
    while True:
        try:
            rewrite.run()
            break
        except DiskFull:
            if not erasure.erase_packs():  # which makes room for more
                raise
    erasure.finish()
    return report
