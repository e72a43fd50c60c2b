"""How the vault stands, from the catalog and the stores' markers. No shard is read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from corevault_engine.catalog import lookup, packs
from corevault_engine.catalog.database import state
from corevault_engine.catalog.packs import State
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Unavailable
from corevault_engine.results import Status, StoreStatus
from corevault_engine.selection import Selection
from corevault_engine.stores.quorum import Answers
from corevault_engine.vault.markers import BadMarker
from corevault_engine.vault.opened import OpenVault


def check_stores(vault: OpenVault, *, enough: int | None = None) -> Answers[str]:
    """The site of each store whose marker is sound. Given `enough`, slow stores are not waited for."""
    vault.follow_config()
    keys: Sequence[Key]
    try:
        keys = vault.marker_keys()
    except Unavailable:  # a half-open vault without k stores; their markers still say which are away
        keys = []

    def site(position: int) -> str:
        marker = vault.shards.marker(position)
        if any(key.id not in marker.key_ids for key in keys):
            raise BadMarker("its marker is out of date")
        return vault.stores[position].site

    return vault.stores.ask_all(
        site, enough=lambda sites: len(sites) >= (enough or 1 << 30), patient=not enough
    )


def status(vault: OpenVault, only: Collection[str] | None = None) -> Status:
    """Given `only`, it counts the packs, shards and bytes of those datasets alone."""
    scheme, answers = vault.scheme, check_stores(vault)
    with vault.catalog.reading() as connection:
        totals, datasets = packs.totals(connection), lookup.dataset_totals(connection)
        rotating = state(connection).rotating
        gaps = {missing for kind, missing, _, _ in totals if kind == State.LIVE}
        if only is not None:
            datasets = [dataset for dataset in datasets if dataset.name in only]
            totals = _own_totals(connection, scheme, [dataset.name for dataset in datasets])
    live = Counter({missing: count for kind, missing, count, _ in totals if kind == State.LIVE})
    holders = [
        [site for position, site in answers.values.items() if not missing >> position & 1]
        for missing in gaps or [0]
    ]
    stores = [
        StoreStatus(
            vault.stores[position].location,
            answers.values.get(position),
            str(answers.failures[position]) if position in answers.failures else None,
            sum(count for missing, count in live.items() if missing >> position & 1),
        )
        for position in vault.stores.positions
    ]
    return Status(
        vault_id=scheme.vault_id,
        privacy=scheme.privacy,
        needed=scheme.needed,
        stores=stores,
        can_lose=min(map(len, holders)) - scheme.needed,
        can_lose_sites=min(_sites_to_spare(sites, scheme.needed) for sites in holders),
        writable=len(answers.values) >= scheme.quorum,
        datasets=datasets,
        packs=live.total(),
        degraded_packs=live.total() - live[0],
        packs_to_erase=sum(count for kind, _, count, _ in totals if kind in (State.RETIRED, State.ABORTED)),
        stored_bytes=sum(size * (scheme.total - missing.bit_count()) for _, missing, _, size in totals),
        rotating=rotating,
    )


def _own_totals(
    connection: Connection, scheme: Scheme, datasets: list[str]
) -> list[tuple[State, int, int, int]]:
    """Like `packs.totals`, but a pack that datasets share counts for just these records' part of a shard."""
    record_bytes: Counter[int] = Counter()
    for dataset in datasets:
        for part in lookup.parts(connection, Selection(dataset, attachments=True)):
            record_bytes[part.id] += part.size
    groups = defaultdict(list)
    for row in packs.in_states(connection, State.LIVE):
        if row.pack.number in record_bytes:
            groups[row.missing].append(record_bytes[row.pack.number])
    return [
        (State.LIVE, missing, len(sizes), sum(sizes) // scheme.needed) for missing, sizes in groups.items()
    ]


def _sites_to_spare(sites: Sequence[str], needed: int) -> int:
    """How many sites can go, the largest first, with `needed` stores left."""
    left, spared = len(sites), 0
    for _, count in Counter(sites).most_common():
        left -= count
        spared += left >= needed
    return spared
